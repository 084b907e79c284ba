//! LLVM's intrinsics, in terms of the operators.

use super::arithmetic::float_width;
use super::{Lowering, ScalarRow, scalars, width};
use crate::probing::ir::{Call, Cast};
use crate::probing::symbolic::machine::code::ScalarRef;
use crate::probing::symbolic::term::{Float, Kind, Operator, ones};

/// Intrinsics that only inform the optimizer, the debugger or the processor.
const HINTS: [&str; 10] = [
    "assume",
    "dbg.",
    "donothing",
    "experimental.noalias.",
    "lifetime.",
    "prefetch",
    "sideeffect",
    "x86.sse2.pause",
    "aarch64.isb",
    "aarch64.hint",
];

/// `llvm.memcpy` and its like are called as libc's functions are.
pub fn is_inline(symbol: &str) -> bool {
    symbol.starts_with("llvm.") && !symbol.starts_with("llvm.mem")
}

impl Lowering<'_, '_> {
    /// An empty template is `black_box`. `cpuid` finds no extensions, so code takes its plain path.
    pub(super) fn assembly(&mut self, template: &str, call: &Call<'_>) -> Option<ScalarRow> {
        let results = scalars(&call.returns)?.len();
        let known = (template.is_empty() && results == 0) || template.contains(r"\0Acpuid\0A");
        known.then(|| vec![ScalarRef::ZERO; results])
    }

    pub(super) fn intrinsic(&mut self, symbol: &str, call: &Call<'_>) -> Option<ScalarRow> {
        let name = symbol.strip_prefix("llvm.")?;
        if HINTS.iter().any(|hint| name.starts_with(hint)) {
            return Some(ScalarRow::new());
        }
        let first = call.arguments.first()?;
        let rows = self.operands(&call.arguments)?;
        let from = width(&first.ty)?;
        let words: Vec<&str> = name.split('.').collect();
        let lane = |lane: usize| {
            // An operand that is not a vector, such as an exponent, holds for all lanes.
            [0, 1, 2].map(|n| rows.get(n).map_or(ScalarRef::ZERO, |row| row[lane % row.len()]))
        };
        match words[..] {
            ["threadlocal", "address", ..] | ["expect", ..] => Some(rows[0].clone()),
            ["is", "constant", ..] => Some(vec![ScalarRef::ZERO]),
            ["fptoui", "sat", ..] => self.cast(Cast::FloatToUnsigned, first, &call.returns),
            ["fptosi", "sat", ..] => self.cast(Cast::FloatToSigned, first, &call.returns),
            ["vector", "reduce", how, ..] => {
                let (&first, rest) = rows[0].split_first()?;
                let mut reduced = first;
                for &lane in rest {
                    reduced = self.updated(how, from, reduced, lane)?;
                }
                Some(vec![reduced])
            }
            [name, "with", "overflow", ..] if rows[0].len() == 1 => {
                self.with_overflow(name, from, lane(0)).map(ScalarRow::from)
            }
            [name, "sat", ..] => {
                (0..rows[0].len()).map(|n| self.saturating(name, from, lane(n))).collect()
            }
            [name, ..] => {
                let to = width(&call.returns)?;
                let float = Float::named(name).filter(|_| float_width(&first.ty).is_some());
                let lanes = (0..rows[0].len()).map(|n| match float {
                    Some(float) => Some(self.compute(Kind::Float(float).at(from), &lane(n))),
                    None => self.on_one_lane(name, (from, to), lane(n)),
                });
                lanes.collect()
            }
            [] => None,
        }
    }

    fn on_one_lane(
        &mut self,
        name: &str,
        (width, to): (u8, u8),
        [a, b, c]: [ScalarRef; 3],
    ) -> Option<ScalarRef> {
        let sign = 1 << (width - 1);
        Some(match name {
            "ctpop" => self.compute(Kind::CountOnes.at(width), &[a]),
            "ctlz" => self.compute(Kind::LeadingZeros.at(width), &[a]),
            "cttz" => self.compute(Kind::TrailingZeros.at(width), &[a]),
            "umin" | "umax" | "smin" | "smax" => self.updated(name, width, a, b)?,
            "ptrmask" => self.compute(Kind::And.at(width), &[a, b]),
            "abs" => {
                let negative = self.compute(Kind::Slt.at(width), &[a, ScalarRef::ZERO]);
                let negated = self.compute(Kind::Sub.at(width), &[ScalarRef::ZERO, a]);
                self.compute(Kind::Select.at(width), &[negative, negated, a])
            }
            "bswap" | "bitreverse" => {
                let unit = if name == "bswap" { 8 } else { 1 };
                let mut units = self.repack(&[a], width, unit)?;
                units.reverse();
                self.repack(&units, unit, width)?[0]
            }
            "fshl" | "fshr" => self.funnel_shift(name == "fshl", width, [a, b, c]),
            "ucmp" | "scmp" => {
                let below = if name == "scmp" { Kind::Slt } else { Kind::Ult }.at(width);
                let [less, greater] = [[a, b], [b, a]].map(|pair| {
                    let holds = self.compute(below, &pair);
                    self.compute(Operator::resize(1, to), &[holds])
                });
                self.compute(Kind::Sub.at(to), &[greater, less])
            }
            "fabs" => self.with_constant(Kind::And.at(width), a, sign - 1),
            "copysign" => {
                let magnitude = self.with_constant(Kind::And.at(width), a, sign - 1);
                let sign = self.with_constant(Kind::And.at(width), b, sign);
                self.compute(Kind::Or.at(width), &[magnitude, sign])
            }
            "powi" if matches!(width, 32 | 64) => {
                let exponent = self.compute(Operator::resize(32, width), &[b]);
                self.compute(Kind::Float(Float::IntegerPower).at(width), &[a, exponent])
            }
            _ => return None,
        })
    }

    /// The operations that `atomicrmw`, reductions and the minimum and maximum share.
    pub(super) fn updated(
        &mut self,
        how: &str,
        width: u8,
        old: ScalarRef,
        x: ScalarRef,
    ) -> Option<ScalarRef> {
        let kind = match how {
            "xchg" => return Some(x),
            "add" => Kind::Add,
            "sub" => Kind::Sub,
            "and" => Kind::And,
            "or" => Kind::Or,
            "xor" => Kind::Xor,
            "umin" | "umax" => Kind::Ult,
            "smin" | "smax" | "min" | "max" => Kind::Slt,
            _ => return None,
        };
        let result = self.compute(kind.at(width), &[old, x]);
        Some(match kind {
            Kind::Ult | Kind::Slt => {
                let [if_less, otherwise] = if how.ends_with("min") { [old, x] } else { [x, old] };
                self.compute(Kind::Select.at(width), &[result, if_less, otherwise])
            }
            _ => result,
        })
    }

    /// The wrapped result, and whether it wrapped.
    fn with_overflow(
        &mut self,
        name: &str,
        width: u8,
        [a, b, _]: [ScalarRef; 3],
    ) -> Option<[ScalarRef; 2]> {
        let kind = match name.get(1..)? {
            "add" => Kind::Add,
            "sub" => Kind::Sub,
            "mul" => Kind::Mul,
            _ => return None,
        };
        let result = self.compute(kind.at(width), &[a, b]);
        let overflowed = match name {
            "uadd" => self.compute(Kind::Ult.at(width), &[result, a]),
            "usub" => self.compute(Kind::Ult.at(width), &[a, b]),
            "umul" => self.compute(Kind::UMulOverflows.at(width), &[a, b]),
            "smul" => self.compute(Kind::SMulOverflows.at(width), &[a, b]),
            "sadd" => self.compute(Kind::SAddOverflows.at(width), &[a, b]),
            "ssub" => self.compute(Kind::SSubOverflows.at(width), &[a, b]),
            _ => return None,
        };
        Some([result, overflowed])
    }

    fn saturating(&mut self, name: &str, width: u8, operands: [ScalarRef; 3]) -> Option<ScalarRef> {
        let [result, overflowed] = self.with_overflow(name, width, operands)?;
        let limit = match name {
            "uadd" => self.constant(ones(width)),
            "usub" => ScalarRef::ZERO,
            "sadd" | "ssub" => {
                let sign =
                    self.with_constant(Kind::AShr.at(width), operands[0], (width - 1).into());
                self.with_constant(Kind::Xor.at(width), sign, ones(width) >> 1)
            }
            _ => return None,
        };
        Some(self.compute(Kind::Select.at(width), &[overflowed, limit, result]))
    }

    /// Lowers `fshl` or `fshr`. This relies on a shift by the whole width giving zero.
    fn funnel_shift(
        &mut self,
        left: bool,
        width: u8,
        [high, low, by]: [ScalarRef; 3],
    ) -> ScalarRef {
        let whole = self.constant(width.into());
        let by = self.compute(Kind::URem.at(width), &[by, whole]);
        let rest = self.compute(Kind::Sub.at(width), &[whole, by]);
        let [up, down] = if left { [by, rest] } else { [rest, by] };
        let high = self.compute(Kind::Shl.at(width), &[high, up]);
        let low = self.compute(Kind::LShr.at(width), &[low, down]);
        self.compute(Kind::Or.at(width), &[high, low])
    }
}
