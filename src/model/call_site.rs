//! Where in its function a call stands, and what that says of the order in which the rest runs.

use super::{Position, Span};

/// Code that starts before `end` has had its turn when the call is made, and other code has not.
/// `loops` and `unordered` hold the exceptions.
#[derive(Clone, Debug, PartialEq)]
pub struct CallSite {
    pub kind: CallKind,
    pub start: Position,
    /// The position after the call's arguments.
    pub end: Position,
    /// The loops around the call.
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
    /// It may be anywhere in the function.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loop {
    /// The whole loop, from its keyword to its end.
    pub span: Span,
    /// What follows the `in` of a `for`, and so runs only once.
    pub iterated: Option<Span>,
}

impl CallSite {
    /// A call that may be anywhere in `function`. `may_loop` can be false if that has no `loop` and
    /// no `while`.
    pub fn unknown(function: Span, may_loop: bool) -> Self {
        let whole = Loop { span: function, iterated: None };
        Self {
            kind: CallKind::Unknown,
            start: function.start,
            end: function.start,
            loops: if may_loop { vec![whole] } else { Vec::new() },
            unordered: vec![function],
        }
    }

    pub fn is_unordered(&self, position: Position) -> bool {
        // The last region of a function can be empty, and start at the function's end.
        self.kind == CallKind::Unknown || self.unordered.iter().any(|span| span.contains(position))
    }
}

impl Loop {
    pub fn repeats(&self, position: Position) -> bool {
        self.span.contains(position) && !self.iterated.is_some_and(|span| span.contains(position))
    }
}
