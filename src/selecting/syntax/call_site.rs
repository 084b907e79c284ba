//! What the tokens around a call say of the order in which a function's code runs. Tokens serve
//! where a syntax tree would not, as in a function that stands in the arguments of a macro.

use super::Token;
use crate::model::{CallKind, CallSite, Loop, Position, Span};

/// Describes a call in `function`. `tokens` are those of the whole file, and `position` is what the
/// line table gives for the call, if anything.
pub fn call_site(tokens: &[Token], function: Span, position: Option<Position>) -> CallSite {
    let first = tokens.partition_point(|token| token.span.start < function.start);
    let end = tokens.partition_point(|token| token.span.start < function.end);
    let body = Body { tokens, first };
    // A call in a macro of the user's has its place in the macro's definition, outside the
    // function.
    if let Some(position) = position
        && function.contains(position)
        && let Some(call) = (first..end).find(|&index| position < tokens[index].span.end)
        && let Some(site) = body.site(call)
    {
        return site;
    }
    let may_loop = (first..end).any(|index| matches!(body.text(index), "loop" | "while"));
    CallSite::unknown(function, may_loop)
}

/// The tokens of a function. Its methods take and return indexes into `tokens`.
struct Body<'a> {
    tokens: &'a [Token],
    /// The index of the function's first token.
    first: usize,
}

impl Body<'_> {
    /// Describes the call at this token, or returns `None` if the tokens cannot tell what has run.
    fn site(&self, call: usize) -> Option<CallSite> {
        let token = self.tokens[call].span;
        let mut unordered = Vec::new();
        let (kind, end) = match (self.text(call), self.arguments(call)) {
            ("}" | ")" | "]" | ";", _) => (CallKind::Drop, token.start),
            (_, Some(arguments)) => (CallKind::Written, self.tokens[arguments].span.end),
            ("await", _) => (CallKind::Written, token.end),
            _ => {
                // An operator has the place of its first operand, and runs after the others.
                let mut last = self.find(call, |text| matches!(text, ";" | "," | "{")) - 1;
                if self.text(last) == "!" {
                    last = self.closing(last + 1);
                }
                if last > call {
                    unordered.push(self.span(call + 1, last));
                }
                (CallKind::Implied, token.end)
            }
        };
        let mut loops = Vec::new();
        for index in self.first..call {
            match self.text(index) {
                "loop" | "while" | "for" => {
                    let Some(around) = self.loop_around(index, token.start) else { continue };
                    if around.iterated.is_none() {
                        unordered.extend(self.arms_above(index));
                    }
                    loops.push(around);
                }
                "if" if self.is_guard_around(index, call) => {
                    // A guard is compiled once for each alternative, and only one copy is counted.
                    let arms = self.opening(index);
                    let mut pattern = (arms..index).rev().take_while(|&at| !self.is_arrow(at));
                    if pattern.any(|at| self.text(at) == "|") {
                        return None;
                    }
                    unordered.push(self.span(arms, index));
                }
                "let" => unordered.extend(self.pattern_that_waits(index, call)),
                "macro_rules" if self.encloses(index + 3, call) => return None,
                "!" | "$" if self.is_macro(index) && self.encloses(index + 1, call) => {
                    unordered.push(self.span(index + 1, self.closing(index + 1)));
                }
                _ => {}
            }
        }
        Some(CallSite { kind, start: token.start, end, loops, unordered })
    }

    /// The closing parenthesis, if a path and a list of arguments start here.
    fn arguments(&self, mut index: usize) -> Option<usize> {
        while is_name(self.text(index)) {
            index += 1;
            while self.text(index) == ":" && self.text(index + 1) == ":" {
                index += 2;
                if self.text(index) != "<" {
                    break;
                }
                index = self.past_generics(index);
            }
            if self.text(index) == "(" {
                return Some(self.closing(index));
            }
            if self.text(index - 1) != ":" {
                break;
            }
        }
        None
    }

    /// The token after the generic arguments that start at `opening`.
    fn past_generics(&self, opening: usize) -> usize {
        let mut depth = 0;
        for index in opening..self.tokens.len() {
            match self.text(index) {
                "<" => depth += 1,
                // The `>` of `->` closes nothing.
                ">" if self.text(index - 1) != "-" => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                return index + 1;
            }
        }
        self.tokens.len()
    }

    /// The loop that starts at `keyword`, if the call is within it.
    fn loop_around(&self, keyword: usize, call: Position) -> Option<Loop> {
        // A pattern can have braces of its own.
        let head = match (self.text(keyword), self.text(keyword + 1)) {
            ("for", _) => self.find(keyword, |text| matches!(text, "in" | ";")),
            ("while", "let") => self.find(keyword, |text| text == "="),
            _ => keyword,
        };
        let is_for = self.text(keyword) == "for";
        // Without `in`, this is the `for` of an `impl` or of a higher-ranked bound.
        if is_for && self.text(head) != "in" {
            return None;
        }
        let mut body = self.find(head, |text| text == "{");
        // A condition can have braces too, and then the loop's own come after those.
        while self.text(keyword) != "loop" && self.continues_condition(head, body) {
            body = self.find(self.closing(body) + 1, |text| text == "{");
        }
        if self.text(body) != "{" {
            return None;
        }
        let span = self.span(keyword, self.closing(body));
        let iterated = is_for.then(|| self.span(head, body - 1));
        span.contains(call).then_some(Loop { span, iterated })
    }

    /// Whether the braces at `group` belong to the condition that starts after `head`.
    fn continues_condition(&self, head: usize, group: usize) -> bool {
        // How many keywords in the condition still wait for their block.
        let mut waiting = 0;
        let mut index = head + 1;
        while index < group {
            match self.text(index) {
                "if" | "else" | "match" | "loop" => waiting += 1,
                "{" => waiting -= 1,
                _ => {}
            }
            index = self.closing(index) + 1;
        }
        let follows_operand = !matches!(self.text(group - 1), "unsafe" | "!" | "&" | "|" | "=");
        self.text(group) == "{" && (waiting > 0 || group == head + 1 || !follows_operand)
    }

    /// If a loop is the first thing in an arm, the arms above it. The compiler's counts cannot tell
    /// its head from the choice among them, as they cannot tell a guard's outcome from that choice.
    fn arms_above(&self, keyword: usize) -> Option<Span> {
        let mut first = keyword;
        // A label such as `'outer:` is three tokens.
        if self.text(first.wrapping_sub(3)) == "'" {
            first -= 3;
        }
        while matches!(self.text(first.wrapping_sub(1)), "{" | "unsafe") {
            first -= 1;
        }
        let before = first.checked_sub(1).filter(|&before| before > self.first)?;
        match self.text(before) {
            "else" => Some(self.span(self.opening(before - 1), before)),
            _ if self.is_arrow(before) => Some(self.span(self.opening(before), before)),
            _ => None,
        }
    }

    /// Whether the `if` at `keyword` is the guard of a match arm, and has the call in it.
    fn is_guard_around(&self, keyword: usize, call: usize) -> bool {
        let mut end = keyword;
        loop {
            end = self.find(end + 1, |text| matches!(text, ">" | "{" | ";"));
            if self.text(end) != ">" || self.is_arrow(end) {
                return self.is_arrow(end) && call < end;
            }
        }
    }

    /// Whether a `=>` ends here.
    fn is_arrow(&self, index: usize) -> bool {
        self.text(index) == ">" && self.text(index.wrapping_sub(1)) == "="
    }

    /// The pattern of a `let`, if the call may be part of its value.
    fn pattern_that_waits(&self, keyword: usize, call: usize) -> Option<Span> {
        let equals = self.find(keyword, |text| matches!(text, "=" | ";"));
        let is_condition = matches!(self.text(keyword.wrapping_sub(1)), "if" | "while" | "&");
        let end = self.find(equals, |text| text == ";" || (is_condition && text == "{"));
        (equals < call && call < end).then(|| self.span(keyword, equals))
    }

    /// Whether the `!` here calls a macro, and is no negation. A `$` before brackets counts too, as
    /// it repeats what they hold.
    fn is_macro(&self, index: usize) -> bool {
        let before = self.text(index.wrapping_sub(1));
        self.text(index) == "$" || (is_name(before) && !matches!(before, "if" | "while" | "return"))
    }

    /// The first wanted token from `index` on that is not within further brackets. If there is
    /// none, this is the end of the brackets that `index` is in.
    fn find(&self, mut index: usize, is_wanted: impl Fn(&str) -> bool) -> usize {
        while !(is_wanted(self.text(index)) || matches!(self.text(index), "" | ")" | "]" | "}")) {
            index = self.closing(index) + 1;
        }
        index
    }

    /// The partner of an opening bracket. Any other token is its own.
    fn closing(&self, opening: usize) -> usize {
        let mut depth = 0;
        let closing = (opening..self.tokens.len()).find(|&index| {
            depth += self.nesting(index);
            depth <= 0
        });
        closing.unwrap_or(opening)
    }

    /// The innermost opening bracket that is still open before `index`.
    fn opening(&self, index: usize) -> usize {
        let mut depth = 0;
        let opening = (self.first..index).rev().find(|&index| {
            depth -= self.nesting(index);
            depth < 0
        });
        opening.unwrap_or(self.first)
    }

    fn nesting(&self, index: usize) -> i32 {
        match self.text(index) {
            "(" | "[" | "{" => 1,
            ")" | "]" | "}" => -1,
            _ => 0,
        }
    }

    fn encloses(&self, opening: usize, index: usize) -> bool {
        opening < index && index < self.closing(opening)
    }

    fn text(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| &token.text)
    }

    fn span(&self, first: usize, last: usize) -> Span {
        Span { start: self.tokens[first].span.start, end: self.tokens[last].span.end }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selecting::syntax::tokens;

    /// The site of `CALL`, with the text that has had its turn, that loops, and that is unordered.
    fn described(source: &str) -> (CallKind, &str, Vec<&str>, Vec<&str>) {
        let at = Position { line: 1, column: source.find("CALL").unwrap() as u32 + 1 };
        let whole = Span::new([1, 1, 1, source.len() as u32 + 1]);
        let site = call_site(&tokens(source).unwrap(), whole, Some(at));
        let text =
            |span: Span| &source[span.start.column as usize - 1..span.end.column as usize - 1];
        let loops = site.loops.iter().map(|around| text(around.span)).collect();
        let unordered = site.unordered.iter().copied().map(text).collect();
        (site.kind, text(Span { start: site.start, end: site.end }), loops, unordered)
    }

    #[test]
    fn arguments_run_before_their_call_and_a_pattern_after_it() {
        let site = described("let a = 1; let b = CALL::<fn() -> u8>::new(c(), d).e(); f()");
        let call = "CALL::<fn() -> u8>::new(c(), d)";
        assert_eq!(site, (CallKind::Written, call, vec![], vec!["let b ="]));
    }

    #[test]
    fn the_order_in_macros_and_among_operands_is_open() {
        let site = described("if !(m!(a, CALL[b] + c, d)) {}");
        assert_eq!(
            site,
            (CallKind::Implied, "CALL", vec![], vec!["[b] + c", "(a, CALL[b] + c, d)"])
        );
        assert_eq!(described("macro_rules! m { () => { CALL() } } m!()").0, CallKind::Unknown);
    }

    #[test]
    fn a_guard_or_a_loop_that_opens_an_arm_leaves_the_arms_above_open() {
        let unordered = |source| described(source).3;
        assert_eq!(unordered("a; match b { 0 => c, 1 if d > CALL() => e }"), ["{ 0 => c, 1 if"]);
        assert_eq!(unordered("a; match b { 0 => c, _ => loop { CALL() } }"), ["{ 0 => c, _ =>"]);
        assert_eq!(unordered("a; if b { c } else { 'd: while CALL() {} }"), ["{ c } else"]);
        assert!(unordered("match b { 0 if c => d, _ => { e; loop { CALL() } } }").is_empty());
    }

    #[test]
    fn only_the_loops_around_a_call_are_found() {
        for around in [
            "for A { a } in b { CALL() }",
            "while let A { a } = match b { _ => c } { CALL() }",
            "while { a } { CALL() }",
            "while CALL() { a }",
            "loop { if a { CALL() } }",
        ] {
            let source = format!("impl A for B {{}}; for a in b {{}} {around} loop {{}}");
            assert_eq!(described(&source).2, [around]);
        }
    }
}
