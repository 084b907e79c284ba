//! The measured code, reduced to what couples its components: definitions, uses and calls.

use std::fmt::{self, Display};
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Positions in the lists of a [`Program`].
pub type RoutineId = u32;
pub type AccessId = u32;

/// An end that lies beyond every variable.
pub const END: u32 = 1 << 30;

#[derive(Default)]
pub struct Program {
    pub routines: Vec<Routine>,
    pub accesses: Interner<Access>,
    /// The path of each mutable static.
    pub statics: Interner<String>,
}

/// A line that defines or uses a variable, or that calls a function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Access {
    pub path: String,
    pub line: u32,
    /// The name of the variable, or of the function that is called.
    pub name: String,
    /// This is `None` in an operation's own expression.
    pub component: Option<String>,
}

impl Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.line)
    }
}

/// One instance of a function.
#[derive(Default)]
pub struct Routine {
    /// The blocks, in the order of the IR. The first is the entry.
    pub blocks: Vec<Block>,
    /// The blocks from which a return is possible, in reverse postorder.
    pub order: Vec<usize>,
    pub parameters: u32,
}

#[derive(Clone, Default)]
pub struct Block {
    pub events: Vec<FlowEvent>,
    /// A block that returns has no edges.
    pub edges: Vec<Edge>,
}

#[derive(Clone)]
pub struct Edge {
    pub to: usize,
    /// Tells this edge from the others, if the source has a choice here.
    pub decision: Option<u32>,
    /// For the way back to the start of a loop: its mark, and the decisions inside it.
    pub repeats: Option<(u32, Vec<u32>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    /// A variable or a temporary.
    Local(u32),
    /// The routine's own copy of an argument.
    Value(u32),
    /// What an argument points to.
    Pointee(u32),
    Result,
    Static(u32),
}

/// Some bytes of a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub root: Root,
    pub start: u32,
    pub end: u32,
}

impl Place {
    pub fn whole(root: Root) -> Self {
        Self { root, start: 0, end: END }
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let start = self.start.max(other.start);
        let end = self.end.min(other.end);
        (self.root == other.root && start < end).then_some(Self { start, end, ..self })
    }
}

/// Where one routine's root lies in another's, or one variable in its copy.
#[derive(Clone, Copy)]
pub struct Binding {
    pub place: Place,
    /// Whether offsets carry over. If not, any part stands for the whole place.
    pub is_exact: bool,
}

impl Binding {
    pub fn map(self, start: u32, end: u32) -> Place {
        let shift = |offset: u32| (self.place.start + offset).min(self.place.end);
        if self.is_exact {
            Place { start: shift(start), end: shift(end), ..self.place }
        } else {
            self.place
        }
    }
}

#[derive(Clone)]
pub enum FlowEvent {
    Define(Place, AccessId),
    Use(Place, AccessId),
    /// Handing on a reference, which is a use of a value that a call has just returned.
    Lend(Place, AccessId),
    /// A copy that is no step of its own in the source.
    Move(Move),
    Call(Call),
}

#[derive(Clone)]
pub struct Move {
    pub from: Place,
    pub to: Binding,
    /// The definition, unless the copy keeps the routine's own.
    pub definition: AccessId,
    pub keeps_definitions: bool,
    /// Whether a returned value is still unused in the copy.
    pub keeps_returned: bool,
}

#[derive(Clone)]
pub struct Call {
    /// Each routine that can be entered, with the call of it.
    pub targets: Vec<(RoutineId, AccessId)>,
    pub dispatch: Dispatch,
    pub arguments: Vec<Binding>,
    /// Where the result goes, and that definition.
    pub result: Option<(Binding, AccessId)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dispatch {
    Direct,
    /// One target, or code that is not measured.
    Dynamic,
    /// Code that is not measured calls the targets any number of times.
    Callback,
}

/// Numbers each distinct item.
pub struct Interner<T> {
    pub items: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn find(&self, item: &T) -> Option<u32> {
        self.numbers.get(item).copied()
    }

    pub fn add(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

impl<T> std::ops::Index<u32> for Interner<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.items[number as usize]
    }
}
