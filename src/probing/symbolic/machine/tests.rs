//! Each modelled instruction, run from IR text, against the same operation in Rust.
//!
//! An instruction runs on one input, and its term is then evaluated on another. So both its value
//! and what the solver is told of it are checked.

use std::fmt::Write;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::probing::symbolic::input_layout::{Field, Shape};
use crate::probing::symbolic::term::Cone;

type Operands = [u128; 3];
const ROUNDS: usize = 40;

/// Often near zero, or near the ends of a type.
fn number(rng: &mut ChaCha8Rng) -> u128 {
    let width = 8 << rng.random_range(0..5);
    let small = rng.random_range(0..4_u128);
    match rng.random_range(0..6) {
        0 => small,
        1 => !small,
        2 => (1_u128 << (width - 1)).wrapping_sub(small / 2),
        3 => rng.random::<u128>() >> rng.random_range(0..128),
        _ => rng.random(),
    }
}

fn float(rng: &mut ChaCha8Rng) -> f64 {
    let special = [0.0, -0.0, 1.0, -2.5, 1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let ordinary = rng.random_range(-1.0..1.0) * 2_f64.powi(rng.random_range(-3..70));
    special.get(rng.random_range(0..20)).copied().unwrap_or(ordinary)
}

/// `body` sets `%r` from `%a`, `%b` and `%c`. `native` is `None` where LLVM leaves the result open.
fn check(
    (from, to): (&str, &str),
    body: &str,
    draw: fn(&mut ChaCha8Rng) -> u128,
    native: impl Fn(Operands) -> Option<u128>,
) {
    let mut text = format!("define {to} @f(ptr %p) {{\nstart:\n");
    for (name, offset) in [("a", 0), ("b", 16), ("c", 32)] {
        writeln!(text, "  %at.{name} = getelementptr i8, ptr %p, i64 {offset}").unwrap();
        writeln!(text, "  %{name} = load {from}, ptr %at.{name}, align 1").unwrap();
    }
    for line in body.split("; ") {
        writeln!(text, "{}{line}", if line.ends_with(':') { "" } else { "  " }).unwrap();
    }
    writeln!(text, "  ret {to} %r\n}}").unwrap();
    for callee in body.split('@').skip(1).filter_map(|rest| rest.split('(').next()) {
        writeln!(text, "declare void @{callee}()").unwrap();
    }
    let module = Module::new(&text).unwrap();
    let counters = FxHashMap::default();
    let mut machine = Machine::new(&module, &counters, Instant::now() + Duration::from_secs(3600));
    let layout = InputLayout::new(vec![Field { bytes: 0..48, shape: Shape::Letter }], 48);
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let cases = std::iter::repeat_with(|| [(); 3].map(|()| draw(rng))).take(100 * ROUNDS);
    let cases = cases
        .filter_map(|operands| Some((operands.map(u128::to_le_bytes).concat(), native(operands)?)));
    let cases: Vec<_> = cases.take(ROUNDS).collect();
    assert_eq!(cases.len(), ROUNDS, "{body}");
    let mut values = Vec::new();
    for ((input, expected), (other, other_expected)) in cases.iter().zip(cases.iter().rev()) {
        let run = machine.run(module.symbol("f").unwrap(), &layout, input);
        assert_eq!((run.result, run.doubts), (Some(*expected), vec![]), "{body} on {input:?}");
        let path: Vec<_> = machine.decisions().iter().map(|decision| decision.condition).collect();
        let path = Cone::new(&machine.terms, &path);
        path.evaluate(|offset| other[offset], &mut values);
        if path.holds(&values) {
            let result = machine.passing[0];
            let cone = Cone::new(&machine.terms, &[result.term]);
            cone.evaluate(|offset| other[offset], &mut values);
            let predicted = if result.is_fixed() { result.bits } else { values[cone.roots[0]] };
            assert_eq!(predicted, *other_expected, "the term of {body} on {other:?}");
        }
    }
}

/// For one width. In a line of IR, `T` is the type.
macro_rules! integers {
    ($name:ident, $unsigned:ty, $signed:ty) => {
        #[test]
        fn $name() {
            type U = $unsigned;
            type S = $signed;
            let ty = &format!("i{}", U::BITS);
            let case = |body: &str, native: &dyn Fn(U, U, U) -> Option<U>| {
                let native = |[a, b, c]: Operands| native(a as U, b as U, c as U).map(u128::from);
                check((ty, ty), &body.replace('T', ty), number, native);
            };
            let signed = |body: &str, native: fn(S, S) -> Option<S>| {
                case(body, &|a, b, _| native(a as S, b as S).map(|result| result as U));
            };
            let total = |body: &str, native: fn(U, U) -> U| case(body, &|a, b, _| Some(native(a, b)));
            let call = |name: &str| format!("%r = call T @llvm.{name}.T(T %a, T %b)");
            let shift = |op| format!("%n = and T %b, {}; %r = {op} T %a, %n", U::BITS - 1);
            total("%r = add nsw T %a, %b", U::wrapping_add);
            total("%r = sub T %a, %b", U::wrapping_sub);
            total("%r = mul T %a, %b", U::wrapping_mul);
            total("%r = and T %a, %b", |a, b| a & b);
            total("%r = or disjoint T %a, %b", |a, b| a | b);
            total("%n = xor T %a, %b; %r = freeze T %n", |a, b| a ^ b);
            case("%r = udiv T %a, %b", &|a, b, _| a.checked_div(b));
            case("%r = urem T %a, %b", &|a, b, _| a.checked_rem(b));
            signed("%r = sdiv T %a, %b", S::checked_div);
            signed("%r = srem T %a, %b", S::checked_rem);
            total(&shift("shl"), |a, b| a.wrapping_shl(b as u32));
            total(&shift("lshr"), |a, b| a.wrapping_shr(b as u32));
            signed(&shift("ashr"), |a, b| Some(a.wrapping_shr(b as u32)));
            total(&call("umin"), U::min);
            total(&call("umax"), U::max);
            signed(&call("smin"), |a, b| Some(a.min(b)));
            signed(&call("smax"), |a, b| Some(a.max(b)));
            total(&call("uadd.sat"), U::saturating_add);
            total(&call("usub.sat"), U::saturating_sub);
            signed(&call("sadd.sat"), |a, b| Some(a.saturating_add(b)));
            signed(&call("ssub.sat"), |a, b| Some(a.saturating_sub(b)));
            total(&call("ucmp"), |a, b| a.cmp(&b) as U);
            signed(&call("scmp"), |a, b| Some(a.cmp(&b) as S));
            total(&call("ctpop"), |a, _| a.count_ones() as U);
            total(&call("ctlz"), |a, _| a.leading_zeros() as U);
            total(&call("cttz"), |a, _| a.trailing_zeros() as U);
            total(&call("bswap"), |a, _| a.swap_bytes());
            total(&call("bitreverse"), |a, _| a.reverse_bits());
            signed(&call("abs"), |a, _| Some(a.wrapping_abs()));
            total("%r = call T @llvm.fshl.T(T %a, T %a, T %b)", |a, b| a.rotate_left(b as u32));
            case("%r = call T @llvm.fshr.T(T %a, T %b, T %c)", &|a, b, c| {
                let by = c as u32 % U::BITS;
                Some(a.unbounded_shl(U::BITS - by) | b >> by)
            });
            total("%n = trunc T %a to i3; %r = zext i3 %n to T", |a, _| a & 7);
            signed("%n = trunc T %a to i1; %r = sext i1 %n to T", |a, _| Some(-(a & 1)));

            let flagged = |name: &str, native: fn(U, U) -> Option<U>| {
                let body = format!(
                    "%p2 = call {{ T, i1 }} @llvm.{name}.with.overflow.T(T %a, T %b); \
                     %n = extractvalue {{ T, i1 }} %p2, 0; %o = extractvalue {{ T, i1 }} %p2, 1; \
                     %r = select i1 %o, T %c, T %n"
                );
                case(&body, &|a, b, c| native(a, b).or(Some(c)));
            };
            flagged("uadd", U::checked_add);
            flagged("usub", U::checked_sub);
            flagged("umul", U::checked_mul);
            flagged("sadd", |a, b| (a as S).checked_add(b as S).map(|r| r as U));
            flagged("ssub", |a, b| (a as S).checked_sub(b as S).map(|r| r as U));
            flagged("smul", |a, b| (a as S).checked_mul(b as S).map(|r| r as U));

            let orders: [(&str, fn(std::cmp::Ordering) -> bool); 6] = [
                ("eq", |o| o.is_eq()), ("ne", |o| o.is_ne()), ("lt", |o| o.is_lt()),
                ("le", |o| o.is_le()), ("gt", |o| o.is_gt()), ("ge", |o| o.is_ge()),
            ];
            for (position, (name, holds)) in orders.into_iter().enumerate() {
                let [u, s] = if position < 2 { ["", ""] } else { ["u", "s"] };
                let body = |sign| format!("%n = icmp {sign}{name} T %a, %b; %r = zext i1 %n to T");
                case(&body(u), &|a, b, _| Some(holds(a.cmp(&b)).into()));
                case(&body(s), &|a, b, _| Some(holds((a as S).cmp(&(b as S))).into()));
            }
            let updated = |how| format!("%o = atomicrmw {how} ptr %p, T %b monotonic; %r = load T, ptr %p");
            total(&updated("sub"), U::wrapping_sub);
            total(&updated("xchg"), |_, b| b);
            signed(&updated("max"), |a, b| Some(a.max(b)));
            case("%o = cmpxchg weak ptr %p, T %b, T %c acquire monotonic; %r = load T, ptr %p", &|a, b, c| {
                Some(if a == b { c } else { a })
            });
        }
    };
}

integers!(integers_of_8_bits, u8, i8);
integers!(integers_of_16_bits, u16, i16);
integers!(integers_of_32_bits, u32, i32);
integers!(integers_of_64_bits, u64, i64);
integers!(integers_of_128_bits, u128, i128);

macro_rules! floats {
    ($name:ident, $float:ty, $ty:literal, $suffix:literal) => {
        #[test]
        fn $name() {
            type F = $float;
            let case = |to: &str, body: &str, native: &dyn Fn(F, F, F) -> Option<u128>| {
                let draw = |rng: &mut ChaCha8Rng| (float(rng) as F).to_bits().into();
                let native = |operands: Operands| {
                    let [a, b, c] = operands.map(|bits| F::from_bits(bits as _));
                    native(a, b, c)
                };
                check(($ty, to), &body.replace('T', $ty), draw, native);
            };
            let bits = |result: F| (!result.is_nan()).then(|| result.to_bits().into());
            let same =
                |body: &str, native: fn(F, F) -> F| case($ty, body, &|a, b, _| bits(native(a, b)));
            same("%r = fadd T %a, %b", |a, b| a + b);
            same("%r = fsub T %a, %b", |a, b| a - b);
            same("%r = fmul T %a, %b", |a, b| a * b);
            same("%r = fdiv T %a, %b", |a, b| a / b);
            same("%r = frem T %a, %b", |a, b| a % b);
            same("%r = fneg T %a", |a, _| -a);
            same("%r = call T @llvm.powi.T.i32(T %a, i32 -2)", |a, _| {
                a.powi(std::hint::black_box(-2))
            });
            same(concat!("%r = call T @hypot", $suffix, "(T %a, T %b)"), F::hypot);
            same("%n = fptosi T %a to i16; %r = sitofp i16 %n to T", |a, _| (a as i16).into());
            same("%n = call i64 @llvm.fptoui.sat.i64.T(T %a); %r = uitofp i64 %n to T", |a, _| {
                a as u64 as F
            });
            case($ty, "%r = call T @llvm.fma.T(T %a, T %b, T %c)", &|a, b, c| {
                bits(a.mul_add(b, c))
            });
            let binary: [(&str, fn(F, F) -> F); 5] = [
                ("copysign", F::copysign),
                ("pow", F::powf),
                ("atan2", F::atan2),
                ("minnum", F::min),
                ("maxnum", F::max),
            ];
            for (name, native) in binary {
                let body = format!("%r = call T @llvm.{name}.T(T %a, T %b)");
                case($ty, &body, &|a, b, _| bits(native(a, b)).filter(|_| a != b));
            }
            let unary: [(&str, fn(F) -> F); 24] = [
                ("fabs", F::abs),
                ("floor", F::floor),
                ("ceil", F::ceil),
                ("trunc", F::trunc),
                ("round", F::round),
                ("roundeven", F::round_ties_even),
                ("sqrt", F::sqrt),
                ("cbrt", F::cbrt),
                ("exp", F::exp),
                ("exp2", F::exp2),
                ("expm1", F::exp_m1),
                ("log", F::ln),
                ("log2", F::log2),
                ("log10", F::log10),
                ("log1p", F::ln_1p),
                ("sin", F::sin),
                ("cos", F::cos),
                ("tan", F::tan),
                ("asin", F::asin),
                ("acos", F::acos),
                ("atan", F::atan),
                ("sinh", F::sinh),
                ("cosh", F::cosh),
                ("tanh", F::tanh),
            ];
            for (name, native) in unary {
                case($ty, &format!("%r = call T @llvm.{name}.T(T %a)"), &|a, _, _| bits(native(a)));
            }
            let comparisons: [(&str, fn(F, F) -> bool); 7] = [
                ("eq", |a, b| a == b),
                ("ne", |a, b| a != b),
                ("lt", |a, b| a < b),
                ("le", |a, b| a <= b),
                ("gt", |a, b| a > b),
                ("ge", |a, b| a >= b),
                ("", |_, _| true),
            ];
            for (name, holds) in comparisons {
                let names = if name.is_empty() {
                    ["ord".to_owned(), "uno".to_owned()]
                } else {
                    ["o", "u"].map(|p| format!("{p}{name}"))
                };
                let nan = |a: F, b: F| a.is_nan() || b.is_nan();
                case("i1", &format!("%r = fcmp {} T %a, %b", names[0]), &|a, b, _| {
                    Some((!nan(a, b) && holds(a, b)).into())
                });
                case("i1", &format!("%r = fcmp {} T %a, %b", names[1]), &|a, b, _| {
                    Some((nan(a, b) || !name.is_empty() && holds(a, b)).into())
                });
            }
        }
    };
}

floats!(single_precision, f32, "float", "f");
floats!(double_precision, f64, "double", "");

#[test]
fn floats_change_their_width() {
    let body = "%n = fptrunc double %a to float; %r = fpext float %n to double";
    check(
        ("double", "double"),
        body,
        |rng| float(rng).to_bits().into(),
        |[a, ..]| {
            let narrowed = f64::from(f64::from_bits(a as u64) as f32);
            (!narrowed.is_nan()).then(|| narrowed.to_bits().into())
        },
    );
}

#[test]
fn vectors_work_lane_by_lane() {
    let bytes = u128::to_le_bytes;
    let mask = "%n = icmp slt <16 x i8> %a, splat (i8 7); %r = bitcast <16 x i1> %n to i16";
    check(("<16 x i8>", "i16"), mask, number, |[a, ..]| {
        Some(bytes(a).iter().rfold(0, |mask, &lane| mask << 1 | u128::from((lane as i8) < 7)))
    });
    let mixed = "%n = shufflevector <2 x i64> %a, <2 x i64> %b, <2 x i32> <i32 3, i32 0>; \
        %e = extractelement <2 x i64> %c, i32 1; %i = insertelement <2 x i64> %n, i64 %e, i64 1; \
        %s = add <2 x i64> %n, %i; %v = bitcast <2 x i64> %s to <4 x i32>; \
        %r = call i32 @llvm.vector.reduce.xor.v4i32(<4 x i32> %v)";
    check(("<2 x i64>", "i32"), mixed, number, |[a, b, c]| {
        let both = ((b >> 64) as u64).wrapping_mul(2) ^ (a as u64).wrapping_add((c >> 64) as u64);
        Some((both as u32 ^ (both >> 32) as u32).into())
    });
}

#[test]
fn memory_follows_indexes_and_sizes_from_the_input() {
    let bytes = u128::to_le_bytes;
    let index = "%i = and i128 %b, 7; %x = getelementptr i16, ptr %p, i128 %i";
    check(("i128", "i16"), &format!("{index}; %r = load i16, ptr %x"), number, |[a, b, _]| {
        Some(a >> (b % 8 * 16) & 0xffff)
    });
    check(
        ("i128", "i128"),
        &format!("{index}; store i16 -1, ptr %x; %r = load i128, ptr %p"),
        number,
        |[a, b, _]| Some(a | 0xffff << (b % 8 * 16)),
    );
    let moved = "%s = alloca [16 x i8], align 16; %n = and i64 %b, 3; %f = trunc i64 %c to i8; \
        call void @llvm.memset.p0.i64(ptr %s, i8 %f, i64 16, i1 false); \
        call void @llvm.memcpy.p0.p0.i64(ptr %s, ptr %p, i64 %n, i1 false); %r = load i32, ptr %s";
    check(("i64", "i32"), moved, number, |[a, b, c]| {
        let mut word = [c as u8; 4];
        word[..b as usize % 4].copy_from_slice(&bytes(a)[..b as usize % 4]);
        Some(u32::from_le_bytes(word).into())
    });
    check(("i8", "i32"), "%r = call i32 @memcmp(ptr %p, ptr %at.b, i64 3)", number, |[a, b, _]| {
        Some((bytes(a)[..3].cmp(&bytes(b)[..3]) as u32).into())
    });
}

#[test]
fn phis_of_one_block_read_their_operands_at_once() {
    let body = "%k = and i8 %c, 3; br label %again; again:; \
        %r = phi i8 [ %a, %start ], [ %y, %again ]; %y = phi i8 [ %b, %start ], [ %r, %again ]; \
        %i = phi i8 [ %k, %start ], [ %j, %again ]; %j = sub i8 %i, 1; \
        switch i8 %i, label %again [ i8 0, label %done ]; done:";
    check(("i8", "i8"), body, number, |[a, b, c]| Some(if c % 2 == 0 { a } else { b } & 0xff));
}

#[test]
fn one_long_comparison_stops_at_the_limit_on_terms() {
    let text = "define i32 @f(ptr %p) {
start:
  %a = call ptr @malloc(i64 2000000)
  %x = load i8, ptr %p
  call void @memset(ptr %a, i8 %x, i64 1000000)
  %b = getelementptr i8, ptr %a, i64 1000000
  %r = call i32 @memcmp(ptr %a, ptr %b, i64 1000000)
  ret i32 %r
}
declare void @malloc()
declare void @memset()
declare void @memcmp()
";
    let module = Module::new(text).unwrap();
    let counters = FxHashMap::default();
    let mut machine = Machine::new(&module, &counters, Instant::now() + Duration::from_secs(3600));
    let layout = InputLayout::new(vec![Field { bytes: 0..1, shape: Shape::Letter }], 1);
    let run = machine.run(module.symbol("f").unwrap(), &layout, &[1]);
    assert_eq!(run.doubts.iter().map(|doubt| doubt.cause).collect::<Vec<_>>(), [Cause::Limit]);
    assert!(machine.terms.len() < 2 * MOST_NEW_TERMS);
}
