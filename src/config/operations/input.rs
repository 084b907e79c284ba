//! One input of an operation: its type, and the values that can occur.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;

use serde::Deserialize;
use toml::{Spanned, Value as Toml};

use crate::config::{Config, Named};
use crate::error::{Error, Result};
use crate::model::operation::{Corpus, Domain, Expression, Input, Pattern, Type, Value};
use crate::text;

pub type Entry = Named<Spanned<Toml>>;

/// An input's keys. Each is taken at most once, and those that are left over are mistakes.
pub struct Keys<'a> {
    config: &'a Config,
    name: &'a Spanned<String>,
    /// The keys that have not been taken yet.
    left: Vec<(&'a Spanned<String>, &'a Spanned<Toml>)>,
    /// Every key that was looked for. These are suggested in place of a mistyped one.
    asked: Vec<&'static str>,
    warnings: Vec<String>,
}

impl<'a> Keys<'a> {
    pub fn new(config: &'a Config, name: &'a Spanned<String>, entry: &'a Entry) -> Self {
        Self { config, name, left: entry.iter().collect(), asked: Vec::new(), warnings: Vec::new() }
    }

    pub fn has(&self, key: &str) -> bool {
        self.left.iter().any(|(name, _)| name.get_ref() == key)
    }

    /// Takes a key, and reads it with `read`, which returns `None` unless it is as `expected`.
    pub fn take<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        read: impl FnOnce(&'a Toml) -> Option<T>,
    ) -> Result<Option<Spanned<T>>> {
        self.asked.push(key);
        let Some(position) = self.left.iter().position(|(name, _)| name.get_ref() == key) else {
            return Ok(None);
        };
        let (_, value) = self.left.remove(position);
        match read(value.get_ref()) {
            Some(read) => Ok(Some(Spanned::new(value.span(), read))),
            None => Err(self.error(value.span(), format!("`{key}` must be {expected}"))),
        }
    }

    pub fn require<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        read: impl FnOnce(&'a Toml) -> Option<T>,
    ) -> Result<Spanned<T>> {
        self.take(key, expected, read)?.ok_or_else(|| {
            self.error(self.name.span(), format!("input `{}` needs `{key}`", self.name))
                .hint(format!("set it to {expected}"))
        })
    }

    pub fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        self.config.error(span, message)
    }

    /// Refuses any key that is left over, and returns the warnings.
    pub fn finish(self) -> Result<Vec<String>> {
        let Some((key, _)) = self.left.first() else { return Ok(self.warnings) };
        Err(self
            .error(key.span(), format!("input `{}` has no use for `{key}`", self.name))
            .hint(format!("the nearest keys are {}", text::nearest(key.get_ref(), &self.asked))))
    }

    /// Takes a lower and an upper bound, each of which defaults to its limit.
    fn bounds<T: PartialOrd + Copy>(
        &mut self,
        [low, high]: [&'static str; 2],
        limits: (T, T),
        expected: &str,
        read: impl Fn(&Toml) -> Option<T>,
    ) -> Result<(T, T)> {
        let within = |value: &Toml| read(value).filter(|read| (limits.0..=limits.1).contains(read));
        let min = self.take(low, expected, within)?;
        let max = self.take(high, expected, within)?;
        if let (Some(min), Some(max)) = (&min, &max)
            && min.get_ref() > max.get_ref()
        {
            let message = format!("`{low}` is above `{high}`, so no value can occur");
            return Err(self.error(min.span(), message));
        }
        Ok((min.map_or(limits.0, Spanned::into_inner), max.map_or(limits.1, Spanned::into_inner)))
    }

    fn range(&mut self, ty: Type) -> Result<Domain> {
        let expected = describe(ty);
        if let Some(limits) = ty.limits() {
            let read = |toml: &Toml| value(ty, toml)?.number();
            let (min, max) = self.bounds(["min", "max"], limits, &expected, read)?;
            return Ok(Domain::Int { min, max });
        }
        let read = |toml: &Toml| match value(ty, toml)? {
            Value::F32(narrow) => Some(narrow.into()),
            _ => float(toml),
        };
        let limits = (f64::NEG_INFINITY, f64::INFINITY);
        let (min, max) = self.bounds(["min", "max"], limits, &expected, read)?;
        Ok(Domain::Float { min, max })
    }

    /// Text needs a `max_len`, unless it has a `usual_len`, a pattern or a corpus.
    fn text(&mut self, ty: Type, usual_len: Option<usize>) -> Result<Input> {
        let pattern = self.pattern(ty)?;
        let path = self.take("corpus", "a path", Toml::as_str)?;
        let (shortest, longest) = pattern.as_ref().map_or((0, None), Pattern::lengths);
        let is_drawn_whole = pattern.is_some() || path.is_some();
        let usual_len = match usual_len {
            None if is_drawn_whole => {
                Some(longest.unwrap_or(shortest + Domain::USUAL_LEN).min(Domain::LONGEST_TEXT))
            }
            given => given,
        };
        let length = |least: usize, most: usize| {
            move |toml: &Toml| {
                usize::try_from(toml.as_integer()?).ok().filter(|len| (least..=most).contains(len))
            }
        };
        let sets_max_len = !self.has("max_len");
        let expected = format!("a number of bytes from {shortest} to {}", Domain::LONGEST_TEXT);
        let max_len = match usual_len {
            Some(usual) if sets_max_len => usual,
            _ => self
                .require("max_len", &expected, length(shortest, Domain::LONGEST_TEXT))?
                .into_inner(),
        };
        let min_len = self.take("min_len", "from 0 to `max_len`", length(0, max_len))?;
        let alphabet = if is_drawn_whole { None } else { self.alphabet(ty)? };
        let domain =
            Domain::Text { min_len: min_len.map_or(0, Spanned::into_inner), max_len, alphabet };
        let corpus = path.map(|path| Corpus {
            path: Expression { span: path.span(), text: path.into_inner().to_owned() },
            sets_max_len,
            entries: Vec::new(),
        });
        Ok(Input { pattern, corpus, ..self.input_of(ty, domain) })
    }

    fn pattern(&mut self, ty: Type) -> Result<Option<Pattern>> {
        let source = self.take("pattern", "a regular expression in a string", Toml::as_str)?;
        let pattern = source.map(|source| {
            Pattern::new(source.get_ref(), ty == Type::Str).map_err(|problem| {
                self.error(source.span(), format!("this pattern cannot be used: {problem}"))
                    .hint("write it in single quotes, as the `regex` crate reads it")
            })
        });
        pattern.transpose()
    }

    fn alphabet(&mut self, ty: Type) -> Result<Option<Vec<char>>> {
        let expected = if ty == Type::Str { "a string" } else { "a string of ASCII" };
        let written = self.take("alphabet", &format!("{expected} that is not empty"), |toml| {
            toml.as_str().filter(|text| !text.is_empty() && (ty == Type::Str || text.is_ascii()))
        })?;
        let Some(written) = written.map(Spanned::into_inner) else { return Ok(None) };
        let mut letters: Vec<char> = written.chars().collect();
        if let Some(range) = letters.windows(3).find(|window| looks_like_range(window)) {
            let range: String = range.iter().collect();
            self.warnings.push(format!(
                "`{range}` in the alphabet of `{}` is three characters, not a range; \
                 for a range, write `pattern = '[{range}]*'`",
                self.name
            ));
        }
        // Characters are drawn by position, so a repeated one would be more likely.
        let mut seen = BTreeSet::new();
        letters.retain(|letter| seen.insert(*letter));
        Ok(Some(letters))
    }

    fn input_of(&self, ty: Type, domain: Domain) -> Input {
        Input::new(self.name.get_ref().clone(), self.name.span(), ty, domain)
    }

    pub fn derivation(&mut self) -> Result<Option<Expression>> {
        let code = self.take("value", "a Rust expression in a string", |toml| {
            String::deserialize(toml.clone()).ok()
        })?;
        code.map(|code| self.config.expression(&code)).transpose()
    }

    /// Reads an input that has no parts: a number, a character or text.
    pub fn plain(&mut self, ty: Type, usual_len: Option<usize>) -> Result<Input> {
        if let Some(derivation) = self.derivation()? {
            return Ok(self.input_of(ty, Domain::Derived(derivation)));
        }
        let mut input = match (self.values(ty)?, ty) {
            (Some(values), _) => self.input_of(ty, Domain::OneOf(values)),
            (None, Type::Str | Type::Bytes) => self.text(ty, usual_len)?,
            (None, _) => self.range(ty).map(|domain| self.input_of(ty, domain))?,
        };
        if input.pattern.is_none() && input.corpus.is_none() {
            input.distribution = self.distribution(ty, &input.domain)?;
        }
        Ok(input)
    }

    fn values(&mut self, ty: Type) -> Result<Option<Vec<Value>>> {
        let expected = format!("a list of one or more different values, each {}", describe(ty));
        let values = self.take("values", &expected, |toml| {
            let values = toml.as_array()?.iter().map(|toml| value(ty, toml));
            let values: Vec<_> = values.collect::<Option<_>>()?;
            let distinct: BTreeSet<_> = values.iter().map(Value::to_string).collect();
            (!values.is_empty() && distinct.len() == values.len()).then_some(values)
        })?;
        Ok(values.map(Spanned::into_inner))
    }
}

impl Config {
    pub(super) fn check_input_name(&self, name: &Spanned<String>) -> Result<()> {
        let text = name.get_ref();
        let is_identifier = syn::parse_str::<syn::Ident>(text).is_ok_and(|ident| ident == text);
        if is_identifier && text != "result" && !text.starts_with("__") {
            return Ok(());
        }
        Err(self.error(name.span(), format!("`{text}` cannot be the name of an input")).hint(
            "use a name for a Rust variable, other than `result` and those that start with `__`",
        ))
    }
}

/// Whether three characters read like a range of a regular expression, such as `a-z`.
fn looks_like_range(characters: &[char]) -> bool {
    let &[first, '-', last] = characters else { return false };
    let classes = [char::is_lowercase, char::is_uppercase, char::is_numeric];
    let is_same_class = classes.iter().any(|is_in_class| is_in_class(first) && is_in_class(last));
    is_same_class && first as u32 + 1 < last as u32
}

pub fn float(toml: &Toml) -> Option<f64> {
    toml.as_float().or_else(|| toml.as_integer().map(|integer| integer as f64))
}

fn value(ty: Type, toml: &Toml) -> Option<Value> {
    match ty {
        Type::Int { .. } => {
            // TOML's integers end at `i64::MAX`, so a string of digits serves too.
            let number =
                toml.as_integer().map(i128::from).or_else(|| toml.as_str()?.parse().ok())?;
            let (min, max) = ty.limits()?;
            (min..=max).contains(&number).then_some(Value::Int(number))
        }
        Type::Bool => toml.as_bool().map(Value::Bool),
        Type::Char => toml.as_str()?.parse().ok().map(Value::Char),
        Type::F32 => float(toml)
            .filter(|&wide| wide.is_finite() == (wide as f32).is_finite())
            .map(|wide| Value::F32(wide as f32)),
        Type::F64 => float(toml).map(Value::F64),
        Type::Str => toml.as_str().map(|text| Value::Str(text.to_owned())),
        Type::Bytes => match toml.as_str() {
            Some(text) => Some(Value::Bytes(text.into())),
            None => Vec::deserialize(toml.clone()).ok().map(Value::Bytes),
        },
    }
}

fn describe(ty: Type) -> String {
    match (ty, ty.limits()) {
        (Type::Bool, _) => "true or false".to_owned(),
        (Type::Char, _) => "a string of one character".to_owned(),
        (_, Some((min, max))) => format!("an integer from {min} to {max}"),
        (Type::Str, _) => "a string".to_owned(),
        (Type::Bytes, _) => "a string or a list of bytes".to_owned(),
        (Type::F32, _) => "a number in the range of f32".to_owned(),
        _ => "a number".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::Domain::{Float, Int, OneOf, Text};
    use super::*;
    use crate::config::testing::{check_inputs_refused, check_refused, input};

    #[test]
    fn bounds_default_to_those_of_the_type() {
        for (keys, expected) in [
            ("'i8'", Int { min: -128, max: 127 }),
            ("'u16', min = 7, max = 7", Int { min: 7, max: 7 }),
            ("'u64', min = '9223372036854775808'", Int { min: 1 << 63, max: u64::MAX.into() }),
            ("'bool', min = true", Int { min: 1, max: 1 }),
            ("'char', min = 'a', max = 'é'", Int { min: 0x61, max: 0xe9 }),
            ("'f64', max = 0.1", Float { min: f64::NEG_INFINITY, max: 0.1 }),
            ("'f32', min = -1, max = 0.1", Float { min: -1.0, max: 0.1f32.into() }),
            ("'f32', min = -inf", Float { min: f64::NEG_INFINITY, max: f64::INFINITY }),
            ("'bytes', max_len = 65536", Text { min_len: 0, max_len: 65_536, alphabet: None }),
            (
                "'str', min_len = 2, max_len = 2, alphabet = 'aé'",
                Text { min_len: 2, max_len: 2, alphabet: Some(vec!['a', 'é']) },
            ),
        ] {
            assert_eq!(input(&format!("type = {keys}")).domain, expected);
        }
    }

    #[test]
    fn values_take_the_type_of_the_input() {
        for (keys, expected) in [
            ("'i8', values = [3, -128]", vec![Value::Int(3), Value::Int(-128)]),
            ("'bool', values = [false]", vec![Value::Bool(false)]),
            ("'char', values = ['é']", vec![Value::Char('é')]),
            ("'f32', values = [1, 0.1]", vec![Value::F32(1.0), Value::F32(0.1)]),
            ("'f64', values = [0.1]", vec![Value::F64(0.1)]),
            ("'str', values = ['']", vec![Value::Str(String::new())]),
            (
                "'bytes', values = ['a', [255]]",
                vec![Value::Bytes(vec![97]), Value::Bytes(vec![255])],
            ),
        ] {
            assert_eq!(input(&format!("type = {keys}")).domain, OneOf(expected));
        }
        assert_eq!(input("type = 'str', value = 'f(1)'").derivation().unwrap().text, "f(1)");
    }

    #[test]
    fn a_bound_outside_the_type_is_underlined() {
        let length = "a number of bytes from 0 to 65536";
        check_inputs_refused(&[
            ("type = 'u8', max = «256»", "`max` must be an integer from 0 to 255"),
            ("type = 'i8', min = «1.0»", "`min` must be an integer from -128 to 127"),
            ("type = 'u8', max = 4, min = «5»", "`min` is above `max`, so no value can occur"),
            ("type = 'bool', max = «1»", "`max` must be true or false"),
            ("type = 'char', min = «'ab'»", "`min` must be a string of one character"),
            ("type = 'f64', min = «nan»", "`min` must be a number"),
            ("type = 'str'", &format!("input `x` needs `max_len`\nset it to {length}")),
            ("type = 'str', max_len = «65537»", &format!("`max_len` must be {length}")),
            ("type = 'str', max_len = 1, min_len = «2»", "`min_len` must be from 0 to `max_len`"),
            (
                "type = 'str', max_len = 1, alphabet = «''»",
                "`alphabet` must be a string that is not empty",
            ),
            (
                "type = 'bytes', max_len = 2, alphabet = «'é'»",
                "`alphabet` must be a string of ASCII that is not empty",
            ),
        ]);
    }

    #[test]
    fn a_letter_that_is_repeated_is_no_more_likely() {
        let domain = input("type = 'str', max_len = 1, alphabet = 'level'").domain;
        assert_eq!(domain, Text { min_len: 0, max_len: 1, alphabet: Some(vec!['l', 'e', 'v']) });
    }

    #[test]
    fn an_alphabet_that_looks_like_a_range_gets_a_warning() {
        for (alphabet, expected) in [("a-z", 1), ("_0-9", 1), ("+-*", 0), ("0123-", 0), ("a-0", 0)]
        {
            let source = format!(
                "operations.go.call = 'f()'\n\
                 operations.go.inputs.x = {{ type = 'str', max_len = 1, alphabet = '{alphabet}' }}"
            );
            let operations = crate::config::testing::parsed(&source).operations().unwrap();
            assert_eq!(operations.list[0].warnings.len(), expected, "{alphabet}");
        }
    }

    #[test]
    fn a_pattern_gives_the_length_and_is_checked() {
        assert_eq!(input(r"type = 'str', pattern = '\d{2,4}'").max_len(), 4);
        assert_eq!(input("type = 'str', pattern = 'ab+'").max_len(), 258);
        let hint = "write it in single quotes, as the `regex` crate reads it";
        check_inputs_refused(&[
            (
                "type = 'str', pattern = «'(a'»",
                &format!("this pattern cannot be used: unclosed group\n{hint}"),
            ),
            (
                "type = 'str', pattern = «'a^b'»",
                &format!("this pattern cannot be used: it matches nothing\n{hint}"),
            ),
            (
                "type = 'str', pattern = 'abc', max_len = «2»",
                "`max_len` must be a number of bytes from 3 to 65536",
            ),
        ]);
    }

    #[test]
    fn a_finite_bound_never_becomes_infinite() {
        check_inputs_refused(&[(
            "type = 'f32', max = «1e39»",
            "`max` must be a number in the range of f32",
        )]);
    }

    #[test]
    fn values_must_differ_and_fit_the_type() {
        for (ty, values, each) in [
            ("u8", "[]", "an integer from 0 to 255"),
            ("u8", "[1, -1]", "an integer from 0 to 255"),
            ("f64", "[1, 1.0]", "a number"),
            ("str", "'a'", "a string"),
            ("bytes", "['a', [97]]", "a string or a list of bytes"),
            ("bytes", "[[256]]", "a string or a list of bytes"),
        ] {
            check_inputs_refused(&[(
                &format!("type = '{ty}', values = «{values}»"),
                &format!("`values` must be a list of one or more different values, each {each}"),
            )]);
        }
    }

    #[test]
    fn a_missing_type_and_keys_that_do_not_apply_are_refused() {
        let types = "one of i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, bool, char, f32, \
                     f64, str, bytes, list, option, or the path of a type, such as `app::Config`";
        check_inputs_refused(&[
            ("max = 1", &format!("input `x` needs `type`\nset it to {types}")),
            ("type = «'String'»", &format!("`type` must be {types}")),
            ("type = 'u8', value = «1»", "`value` must be a Rust expression in a string"),
            (
                "type = 'u8', value = '1', «max» = 1",
                "input `x` has no use for `max`\nthe nearest keys are `type`, `value`",
            ),
            (
                "type = 'u8', «max_len» = 1",
                "input `x` has no use for `max_len`\n\
                 the nearest keys are `max`, `distribution`, `min`, `type`",
            ),
        ]);
    }

    #[test]
    fn a_name_is_a_variable_that_the_driver_does_not_use() {
        for name in ["result", "__x", "fn", "1x", "a-b", "_"] {
            check_refused(&[(
                format!("[operations.go]\ncall = 'f()'\ninputs.«{name}».type = 'u8'"),
                &format!(
                    "`{name}` cannot be the name of an input\nuse a name for a Rust variable, \
                     other than `result` and those that start with `__`"
                ),
            )]);
        }
    }
}
