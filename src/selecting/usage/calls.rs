//! What a function's source says of the functions that it calls. It is read from tokens, so a type
//! is known only where it is written down.

use proc_macro2::{Delimiter, Spacing, TokenTree};

use crate::selecting::syntax::{is_punct, is_word};

#[derive(Default)]
pub struct Calls {
    calls: Vec<(String, Call)>,
    /// Variables, parameters and fields, each with its type if that is plain to see.
    bindings: Vec<(String, Option<String>)>,
}

/// What comes before the name of a function.
#[derive(Debug, PartialEq)]
pub enum Call {
    /// `parse(..)`
    Plain,
    /// `lexer::parse`
    InModule(String),
    /// `Lexer::parse`, `Lexer::new().parse(..)`. `self.parse(..)` has the type `Self`.
    OfType(String),
    /// `lexer.parse(..)`
    OnVariable(String),
    /// `self.lexer.parse(..)`
    OnField(String),
    /// `lexers[0].parse(..)`, `<T as Parse>::parse`
    OfUnknownType,
}

impl Calls {
    /// Notes the call or the binding that the token at `index` names, if it names one.
    pub fn see(&mut self, tokens: &[TokenTree], index: usize) {
        let (before, [TokenTree::Ident(word), after @ ..]) = tokens.split_at(index) else { return };
        let name = || word.to_string().trim_start_matches("r#").to_owned();
        let is_called = after.first().is_some_and(is_arguments) || is_turbofish(after);
        match (before, after) {
            ([path @ .., first, second], _) if is_separator(first, second) => {
                self.calls.push((name(), qualifier(path)));
            }
            ([receiver @ .., last], _) if is_called && is_dot(receiver, last) => {
                self.calls.push((name(), of_receiver(receiver)));
            }
            _ if is_called => self.calls.push((name(), Call::Plain)),
            (_, [first, second, ..]) if is_separator(first, second) => {}
            (_, [colon, written @ ..]) if is_punct(colon, ':') => {
                self.bindings.push((name(), written_type(written)));
            }
            ([.., keyword], [equals, rest @ ..])
                if (is_word(keyword, "let") || is_word(keyword, "mut"))
                    && is_punct(equals, '=') =>
            {
                let value = rest.split(|token| is_punct(token, ';')).next().unwrap_or(rest);
                self.bindings.push((name(), constructed_type(value)));
            }
            _ => {}
        }
    }

    pub fn of(&self, name: &str) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |(called, _)| called == name).map(|(_, call)| call)
    }

    /// The type of a variable or a field, if all that have this name are of one known type.
    pub fn type_of(&self, name: &str) -> Option<&str> {
        let mut bindings = self.bindings.iter().filter(|(bound, _)| bound == name);
        let (_, first) = bindings.next()?;
        if bindings.any(|(_, other)| other != first) {
            return None;
        }
        first.as_deref()
    }
}

fn qualifier(path: &[TokenTree]) -> Call {
    match path.last() {
        Some(TokenTree::Ident(word)) => match type_name(word) {
            Some(name) => Call::OfType(name),
            None => Call::InModule(word.to_string()),
        },
        _ => Call::OfUnknownType,
    }
}

fn of_receiver(receiver: &[TokenTree]) -> Call {
    if let Some(name) = constructed_type(receiver) {
        return Call::OfType(name);
    }
    match receiver {
        [.., last] if is_word(last, "self") => Call::OfType("Self".to_owned()),
        [before @ .., last, TokenTree::Ident(field)] if is_dot(before, last) => {
            match before.last() {
                Some(holder) if is_word(holder, "self") => Call::OnField(field.to_string()),
                _ => Call::OfUnknownType,
            }
        }
        [.., TokenTree::Ident(variable)] => Call::OnVariable(variable.to_string()),
        _ => Call::OfUnknownType,
    }
}

/// The type of an expression that ends in `A`, `A(..)`, `A { .. }`, `A::Variant` or `A::new(..)`.
fn constructed_type(expression: &[TokenTree]) -> Option<String> {
    let path = match expression {
        [path @ .., TokenTree::Group(group)] if group.delimiter() != Delimiter::Bracket => path,
        path => path,
    };
    match path {
        [.., TokenTree::Ident(holder), first, second, TokenTree::Ident(item)]
            if is_separator(first, second) && type_name(holder).is_some() =>
        {
            // Any other function may return anything, such as an iterator.
            let is_constructor = matches!(
                item.to_string().split('_').next(),
                Some("new" | "default" | "from" | "with")
            );
            if is_constructor || type_name(item).is_some() { type_name(holder) } else { None }
        }
        [.., TokenTree::Ident(word)] => type_name(word),
        _ => None,
    }
}

/// The type that `tokens` start with: `A` for `&'a mut b::A<C>`.
fn written_type(tokens: &[TokenTree]) -> Option<String> {
    for token in tokens {
        match token {
            _ if is_word(token, "dyn") || is_word(token, "impl") => return None,
            TokenTree::Ident(word) if type_name(word).is_some() => return type_name(word),
            TokenTree::Ident(_) => {}
            TokenTree::Punct(punct) if matches!(punct.as_char(), '&' | '\'' | ':') => {}
            _ => return None,
        }
    }
    None
}

fn type_name(word: &proc_macro2::Ident) -> Option<String> {
    Some(word.to_string()).filter(|name| name.starts_with(char::is_uppercase))
}

fn is_arguments(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis)
}

/// Whether they are the `::` of a path.
fn is_separator(first: &TokenTree, second: &TokenTree) -> bool {
    let TokenTree::Punct(first) = first else { return false };
    first.as_char() == ':' && first.spacing() == Spacing::Joint && is_punct(second, ':')
}

fn is_turbofish(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, open, ..] if is_separator(first, second) && is_punct(open, '<'))
}

/// Whether `token` is a `.` that is not the end of a range's `..`.
fn is_dot(before: &[TokenTree], token: &TokenTree) -> bool {
    is_punct(token, '.') && !before.last().is_some_and(|previous| is_punct(previous, '.'))
}
