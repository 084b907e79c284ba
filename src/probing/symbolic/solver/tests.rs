//! Random conditions on a few bits, against trying every input.

use std::time::Duration;

use proptest::prelude::*;
use rand::SeedableRng;

use super::*;
use crate::probing::symbolic::input_layout::{Field, Shape};
use crate::probing::symbolic::term::Kind::*;
use crate::probing::symbolic::term::{Bounds, Float, Kind, Operator, Scalar, ones};

const KINDS: [Kind; 28] = [
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
    Eq,
    Ult,
    Slt,
    UMulOverflows,
    SMulOverflows,
    SAddOverflows,
    SSubOverflows,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ZeroExtend,
    SignExtend,
    Extract(1),
    Concat,
    Select,
];

/// Each step is a kind, three earlier values and a constant.
type Recipe = Vec<(usize, [usize; 3], u8)>;

fn layout(bytes: usize) -> InputLayout {
    let field = |at| Field { bytes: at..at + 1, shape: Shape::Int { min: 0, max: 255 } };
    InputLayout::new((0..bytes).map(field).collect(), bytes)
}

fn solver(layout: &InputLayout) -> Solver<'_> {
    Solver::new(layout, Instant::now() + Duration::from_secs(3600), ChaCha8Rng::seed_from_u64(0))
}

/// Every value of a recipe on the low bits of two bytes, which have terms if they are `symbolic`.
fn cook(
    terms: &mut Terms,
    recipe: &Recipe,
    width: u8,
    input: [u8; 2],
    symbolic: bool,
) -> Vec<Scalar> {
    let none = Scalar::NONE;
    let mut values = Vec::new();
    for (offset, byte) in input.into_iter().enumerate() {
        let term = if symbolic { terms.input(offset as u32, offset) } else { Term::NONE };
        values.push(
            terms.compute(
                Operator::resize(8, width),
                [Scalar { bits: byte.into(), term }, none, none],
            ),
        );
    }
    for &(kind, operands, constant) in recipe {
        values.push(Scalar::fixed(u128::from(constant) & ones(width)));
        let [a, b, c] = operands.map(|earlier| values[earlier % values.len()]);
        let (operator, operands) = match KINDS[kind] {
            kind @ (ZeroExtend | SignExtend) => {
                let narrow = 1 + constant % (width - 1);
                let low = terms.compute(Operator::resize(width, narrow), [a, none, none]);
                (kind.between(narrow, width), [low, none, none])
            }
            kind @ Extract(_) => (kind.between(width, width - 1), [a, none, none]),
            kind @ (CountOnes | LeadingZeros | TrailingZeros) => (kind.at(width), [a, none, none]),
            Concat => (Concat.between(width, 2 * width), [a, b, none]),
            Select => (Select.at(width), [terms.compute(Ult.at(width), [a, c, none]), b, c]),
            kind => (kind.at(width), [a, b, none]),
        };
        let result = terms.compute(operator, operands);
        let back = match operator.to.checked_sub(width) {
            Some(spare) => Extract(constant % (spare + 1)),
            None => ZeroExtend,
        };
        values.push(terms.compute(back.between(operator.to, width), [result, none, none]));
    }
    values
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn answers_agree_with_trying_every_input(
        recipe in prop::collection::vec((0..KINDS.len(), any::<[usize; 3]>(), any::<u8>()), 1..10),
        width in 2..=4_u8,
    ) {
        let mut terms = Terms::new();
        let layout = layout(2);
        let inputs: Vec<_> = (0..1 << width).flat_map(|a| (0..1 << width).map(move |b| [a, b])).collect();
        let symbolic = cook(&mut terms, &recipe, width, [0, 0], true);
        let plain: Vec<_> = inputs.iter().map(|&input| cook(&mut terms, &recipe, width, input, false)).collect();
        for (step, value) in symbolic.iter().enumerate().skip(3).step_by(2) {
            let results: BTreeSet<_> = plain.iter().map(|values| values[step].bits).collect();
            let bounds = if value.is_fixed() { Bounds::new(value.bits, value.bits) } else { terms.bounds(value.term) };
            let Bounds { least, greatest } = bounds;
            prop_assert!(results.iter().all(|result| (least..=greatest).contains(result)));
            for wanted in (0..1 << width).filter(|_| !value.is_fixed()) {
                let condition = terms.with_constant(Eq, value.term, wanted);
                let cone = Cone::new(&terms, &[condition]);
                let mut answers = vec![solver(&layout).by_circuit(&cone, 1, u64::MAX)];
                if terms.value(condition).is_none() {
                    answers.push(solver(&layout).solve(&mut terms, (&[], &[condition]), &[0, 0], 0));
                }
                for answer in answers {
                    let mut input = [0, 0];
                    match answer {
                        Answer::Found(bytes) => bytes.into_iter().for_each(|(at, byte)| input[at] = byte),
                        other => {
                            prop_assert_eq!((other, results.contains(&wanted)), (Answer::Impossible, false));
                            continue;
                        }
                    }
                    prop_assert_eq!(cook(&mut terms, &recipe, width, input, false)[step].bits, wanted);
                }
            }
        }
    }

    /// With its inputs held, a circuit must allow the operator's result and no other.
    #[test]
    fn wide_circuits_compute_their_operator(
        kind in 0..23_usize,
        bytes in prop::sample::select(&[1_u8, 2, 4, 8][..]),
        operands in any::<[(u64, u8, bool); 2]>(),
    ) {
        let mut terms = Terms::new();
        let width = bytes * 8;
        let values = operands.map(|(bits, shift, negate)| {
            let bits = u128::from(bits >> (shift % 64));
            (if negate { !bits } else { bits }) & ones(width)
        });
        let mut conditions = Vec::new();
        let [a, b] = [0, 1].map(|n| {
            let parts: Vec<_> = (0..bytes).map(|at| terms.input(u32::from(n * bytes + at), n.into())).collect();
            let word = (1..).zip(&parts[1..]).fold(parts[0], |low, (at, &high)| {
                terms.apply(Concat.between(8 * at, 8 * at + 8), [low, high, Term::NONE])
            });
            conditions.push(terms.with_constant(Eq, word, values[usize::from(n)]));
            word
        });
        let operator = KINDS[kind].at(width);
        let b = if operator.operand_widths()[1] == 0 { Term::NONE } else { b };
        let result = terms.apply(operator, [a, b, Term::NONE]);
        let right = terms.with_constant(Eq, result, operator.evaluate([values[0], values[1], 0]));
        conditions.push(terms.not(right));
        let answer = solver(&layout(16)).by_circuit(&Cone::new(&terms, &conditions), 3, u64::MAX);
        prop_assert_eq!(answer, Answer::Impossible);
    }
}

/// `x as f64 * 0.1` equals a float, for an `x` of some bytes.
fn tenth_is(bytes: u8, wanted: f64) -> Answer {
    let mut terms = Terms::new();
    let none = Term::NONE;
    let mut x = terms.input(0, 0);
    for at in 1..bytes {
        let byte = terms.input(at.into(), 0);
        x = terms.apply(Concat.between(8 * at, 8 * at + 8), [x, byte, none]);
    }
    let x = terms.apply(
        Kind::Float(Float::FromInteger { signed: false }).between(8 * bytes, 64),
        [x, none, none],
    );
    let tenth = terms.with_constant(
        Kind::Float(Float::named("fmul").unwrap()),
        x,
        0.1_f64.to_bits().into(),
    );
    let condition = terms.with_constant(Eq, tenth, wanted.to_bits().into());
    let field = Field {
        bytes: 0..bytes.into(),
        shape: Shape::Int { min: 0, max: ones(8 * bytes) as i128 },
    };
    solver(&InputLayout::new(vec![field], 4)).solve(&mut terms, (&[], &[condition]), &[0; 4], 0)
}

#[test]
fn floats_are_impossible_only_if_every_input_was_tried() {
    assert_eq!(tenth_is(4, 6553.6), Answer::Found(vec![(0, 0), (1, 0), (2, 1), (3, 0)]));
    assert_eq!(tenth_is(4, 0.15), Answer::Undecided);
    assert_eq!(tenth_is(2, 0.15), Answer::Impossible);
}
