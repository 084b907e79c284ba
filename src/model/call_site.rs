//! Where in its function a call stands, and what that says of the order in which the rest runs.

use super::{Position, Span};

/// Code that starts before `end` has had its turn when the call is made, and other code has not.
/// `loops` and `unordered` hold the exceptions.
#[derive(Clone, Debug, PartialEq)]
pub struct CallSite {
    pub kind: CallKind,
    pub start: Position,
    /// Past the call's arguments.
    pub end: Position,
    /// The loops around it.
    pub loops: Vec<Loop>,
    /// Code that may run before it or after it, such as the other arguments of a macro.
    pub unordered: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallKind {
    /// A function or a method with its arguments in parentheses, or an `.await`.
    Written,
    /// A macro, an operator or an index.
    Implied,
    /// At a closing bracket, to which `return`, `break` and `?` jump.
    Drop,
    /// It may be anywhere in the unordered code.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loop {
    /// From its keyword to its end.
    pub span: Span,
    /// What follows the `in` of a `for`, and so runs only once.
    pub iterated: Option<Span>,
}

impl CallSite {
    /// Any place in `function`. `may_loop` can be false if it has no `loop` and no `while`.
    pub fn unknown(function: Span, may_loop: bool) -> Self {
        // The last region of a function can be empty, and start at the function's end.
        let end = Position { column: function.end.column + 1, ..function.end };
        let function = Span { end, ..function };
        let whole = Loop { span: function, iterated: None };
        Self {
            kind: CallKind::Unknown,
            start: function.start,
            end: function.start,
            loops: may_loop.then_some(whole).into_iter().collect(),
            unordered: vec![function],
        }
    }

    /// One of these two, of which `later` is further down in the function.
    pub fn or(mut self, later: Self) -> Self {
        self.unordered.push(Span { start: self.start, end: later.end });
        self.unordered.extend(later.unordered);
        self.loops.retain(|around| !later.loops.contains(around));
        self.loops.extend(later.loops);
        Self { kind: CallKind::Unknown, end: self.start, ..self }
    }

    pub fn is_unordered(&self, position: Position) -> bool {
        self.unordered.iter().any(|span| span.contains(position))
    }
}

impl Loop {
    pub fn repeats(&self, position: Position) -> bool {
        self.span.contains(position) && !self.iterated.is_some_and(|span| span.contains(position))
    }
}
