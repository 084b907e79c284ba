//! What the interpreter runs: steps on scalars. A struct or a vector is a row of them.

use super::super::term::Operator;
use super::roles::Role;

/// Where a step finds a scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarRef {
    Register(u32),
    /// A position in [`Routine::constants`].
    Constant(u32),
    /// The address at this offset in the frame.
    Slot(u32),
}

impl ScalarRef {
    pub const ZERO: Self = Self::Constant(0);
}

/// A position in [`Routine::labels`].
pub type Label = u32;

pub enum Step {
    Compute {
        operator: Operator,
        operands: [ScalarRef; 3],
        to: u32,
    },
    Copy {
        from: ScalarRef,
        to: u32,
    },
    Load {
        pointer: ScalarRef,
        offset: u32,
        width: u8,
        to: u32,
    },
    Store {
        pointer: ScalarRef,
        offset: u32,
        width: u8,
        value: ScalarRef,
    },
    /// Adds one to a coverage counter.
    Count(u32),
    Jump(Label),
    Branch {
        condition: ScalarRef,
        then: Label,
        otherwise: Label,
    },
    Switch(Box<Switch>),
    Call(Box<Call>),
    /// Takes the exception that is on its way up the stack.
    Land {
        to: u32,
    },
    Return(Box<[ScalarRef]>),
    Resume(ScalarRef),
    Unreachable,
    /// An instruction without a model, as the report names it.
    Unsupported(Box<str>),
}

pub struct Switch {
    pub value: ScalarRef,
    /// The cases, without those that go where the default does.
    pub cases: Vec<(u128, Label)>,
    pub default: Label,
    /// How many different labels there are.
    pub ways: u32,
}

pub struct Call {
    pub callee: ScalarRef,
    pub arguments: Vec<ScalarRef>,
    /// The registers that receive the result.
    pub results: std::ops::Range<u32>,
    pub unwind: Option<Label>,
}

#[derive(Default)]
pub struct Routine {
    pub steps: Vec<Step>,
    /// The position of each label in `steps`.
    pub labels: Vec<u32>,
    pub constants: Vec<u128>,
    /// How many registers it has. The parameters come first.
    pub registers: u32,
    pub frame_size: u64,
    pub frame_align: u64,
    pub role: Role,
    /// The first coverage counter of the function, and of each that was inlined into it.
    pub counters: std::collections::BTreeSet<u32>,
}

impl Routine {
    pub fn is_measured(&self) -> bool {
        !self.counters.is_empty()
    }
}
