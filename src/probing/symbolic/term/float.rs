//! Floating-point arithmetic. It can be evaluated, but the solver knows nothing of its results.

use super::bits::{ones, signed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    /// A position in [`FUNCTIONS`].
    Function(u8),
    /// `llvm.powi`, whose exponent has been extended to the width of the base.
    IntegerPower,
    Resize,
    FromInteger {
        signed: bool,
    },
    /// Saturates, as `as` does.
    ToInteger {
        signed: bool,
    },
}

struct MathFunction {
    name: &'static str,
    arity: u8,
    single: fn([f32; 3]) -> f32,
    double: fn([f64; 3]) -> f64,
}

macro_rules! functions {
    ($($name:literal: |$($operand:ident),+| $body:expr;)*) => {
        &[$(MathFunction {
            name: $name,
            arity: [$(stringify!($operand)),+].len() as u8,
            single: |[$($operand,)+ ..]| $body,
            double: |[$($operand,)+ ..]| $body,
        }),*]
    };
}

/// The functions that have a model, by the name of the instruction, the intrinsic or the function
/// in libm.
const FUNCTIONS: &[MathFunction] = functions! {
    "fadd": |a, b| a + b;
    "fsub": |a, b| a - b;
    "fmul": |a, b| a * b;
    "fdiv": |a, b| a / b;
    "frem": |a, b| a % b;
    "fma": |a, b, c| a.mul_add(b, c);
    "minnum": |a, b| a.min(b);
    "maxnum": |a, b| a.max(b);
    "minimumnum": |a, b| a.min(b);
    "maximumnum": |a, b| a.max(b);
    "floor": |a| a.floor();
    "ceil": |a| a.ceil();
    "trunc": |a| a.trunc();
    "round": |a| a.round();
    "rint": |a| a.round_ties_even();
    "roundeven": |a| a.round_ties_even();
    "sqrt": |a| a.sqrt();
    "cbrt": |a| a.cbrt();
    "pow": |a, b| a.powf(b);
    "hypot": |a, b| a.hypot(b);
    "exp": |a| a.exp();
    "exp2": |a| a.exp2();
    "expm1": |a| a.exp_m1();
    "log": |a| a.ln();
    "log2": |a| a.log2();
    "log10": |a| a.log10();
    "log1p": |a| a.ln_1p();
    "sin": |a| a.sin();
    "cos": |a| a.cos();
    "tan": |a| a.tan();
    "asin": |a| a.asin();
    "acos": |a| a.acos();
    "atan": |a| a.atan();
    "atan2": |a, b| a.atan2(b);
    "sinh": |a| a.sinh();
    "cosh": |a| a.cosh();
    "tanh": |a| a.tanh();
};

impl Float {
    pub fn named(name: &str) -> Option<Self> {
        let position = FUNCTIONS.iter().position(|function| function.name == name)?;
        Some(Self::Function(position as u8))
    }

    pub fn arity(self) -> u8 {
        match self {
            Self::Function(position) => FUNCTIONS[usize::from(position)].arity,
            Self::IntegerPower => 2,
            _ => 1,
        }
    }

    /// Floats have 32 or 64 bits.
    pub fn evaluate(self, from: u8, to: u8, operands: [u128; 3]) -> u128 {
        let single = |bits| f32::from_bits(bits as u32);
        let double = |bits| f64::from_bits(bits as u64);
        let [a, b, _] = operands;
        let widened = if from == 32 { single(a).into() } else { double(a) };
        macro_rules! result {
            ($single:expr, $double:expr) => {
                if to == 32 { f32::to_bits($single).into() } else { f64::to_bits($double).into() }
            };
        }
        match self {
            Self::Function(position) => {
                let function = &FUNCTIONS[usize::from(position)];
                result!(
                    (function.single)(operands.map(single)),
                    (function.double)(operands.map(double))
                )
            }
            Self::IntegerPower => result!(single(a).powi(b as i32), double(a).powi(b as i32)),
            Self::Resize => result!(widened as f32, widened),
            Self::FromInteger { signed: false } => result!(a as f32, a as f64),
            Self::FromInteger { signed: true } => {
                result!(signed(a, from) as f32, signed(a, from) as f64)
            }
            Self::ToInteger { signed: false } => (widened as u128).min(ones(to)),
            Self::ToInteger { signed: true } => {
                let most = (ones(to) >> 1).cast_signed();
                (widened as i128).clamp(!most, most).cast_unsigned()
            }
        }
    }
}
