//! One input of an operation: its type, and the values that can occur.

use std::fmt::Display;
use std::ops::Range;

use serde::Deserialize;
use toml::{Spanned, Value as Toml};

use crate::config::{Config, Named};
use crate::error::{Error, Result};
use crate::model::operation::{Distribution, Domain, Input, Type, Value};
use crate::text;

/// Every input is padded to its greatest length, so that length must stay modest.
const LONGEST_TEXT: i64 = 1 << 16;

pub type Entry = Named<Spanned<Toml>>;

/// An input's keys. Each is taken at most once, and those that are left over are mistakes.
pub struct Keys<'a> {
    config: &'a Config,
    name: &'a Spanned<String>,
    left: Vec<(&'a Spanned<String>, &'a Spanned<Toml>)>,
    asked: Vec<&'static str>,
}

impl<'a> Keys<'a> {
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

    fn finish(self) -> Result<()> {
        let Some((key, _)) = self.left.first() else { return Ok(()) };
        Err(self
            .error(key.span(), format!("input `{}` has no use for `{key}`", self.name))
            .hint(format!("the nearest keys are {}", text::nearest(key.get_ref(), &self.asked))))
    }

    /// Two bounds, each of which defaults to its limit.
    fn bounds<T: PartialOrd + Copy>(
        &mut self,
        [low, high]: [&'static str; 2],
        limits: (T, T),
        expected: &str,
        read: impl Fn(&Toml) -> Option<T>,
    ) -> Result<(T, T)> {
        let within = |value: &Toml| read(value).filter(|read| (limits.0..=limits.1).contains(read));
        match (self.take(low, expected, within)?, self.take(high, expected, within)?) {
            (Some(min), Some(max)) if min.get_ref() > max.get_ref() => {
                Err(self
                    .error(min.span(), format!("`{low}` is above `{high}`, so no value can occur")))
            }
            (min, max) => Ok((
                min.map_or(limits.0, Spanned::into_inner),
                max.map_or(limits.1, Spanned::into_inner),
            )),
        }
    }

    fn range(&mut self, ty: Type) -> Result<Domain> {
        let expected = describe(ty);
        if let Some(limits) = ty.limits() {
            let read = |toml: &Toml| value(ty, toml)?.number();
            let (min, max) = self.bounds(["min", "max"], limits, &expected, read)?;
            return Ok(Domain::Int { min, max });
        }
        if matches!(ty, Type::Str | Type::Bytes) {
            return self.text(ty);
        }
        let read = |toml: &Toml| match value(ty, toml)? {
            Value::F32(narrow) => Some(narrow.into()),
            _ => float(toml),
        };
        let limits = (f64::NEG_INFINITY, f64::INFINITY);
        let (min, max) = self.bounds(["min", "max"], limits, &expected, read)?;
        Ok(Domain::Float { min, max })
    }

    fn text(&mut self, ty: Type) -> Result<Domain> {
        let length = |most: i64| {
            move |toml: &Toml| {
                toml.as_integer().filter(|len| (0..=most).contains(len)).map(|len| len as usize)
            }
        };
        let expected = format!("a number of bytes from 0 to {LONGEST_TEXT}");
        let max_len = self.require("max_len", &expected, length(LONGEST_TEXT))?.into_inner();
        let min_len = self.take("min_len", "from 0 to `max_len`", length(max_len as i64))?;
        let expected = if ty == Type::Str { "a string" } else { "a string of ASCII" };
        let alphabet = self.take("alphabet", &format!("{expected} that is not empty"), |toml| {
            let text = toml.as_str().filter(|text| ty == Type::Str || text.is_ascii())?;
            (!text.is_empty()).then(|| text.chars().collect())
        })?;
        Ok(Domain::Text {
            min_len: min_len.map_or(0, Spanned::into_inner),
            max_len,
            alphabet: alphabet.map(Spanned::into_inner),
        })
    }

    fn values(&mut self, ty: Type) -> Result<Option<Vec<Value>>> {
        let expected = format!("a list of one or more different values, each {}", describe(ty));
        let values = self.take("values", &expected, |toml| {
            let values = toml.as_array()?.iter().map(|toml| value(ty, toml));
            let values: Vec<_> = values.collect::<Option<_>>()?;
            let distinct =
                std::collections::BTreeSet::from_iter(values.iter().map(Value::to_string));
            (!values.is_empty() && distinct.len() == values.len()).then_some(values)
        })?;
        Ok(values.map(Spanned::into_inner))
    }
}

impl Config {
    pub(super) fn input(&self, name: &Spanned<String>, entry: &Entry) -> Result<Input> {
        self.check_input_name(name)?;
        let mut keys = Keys { config: self, name, left: entry.iter().collect(), asked: Vec::new() };
        let types = format!("one of {}", Type::ALL.map(Type::name).join(", "));
        let named = |toml: &Toml| Type::ALL.into_iter().find(|ty| Some(ty.name()) == toml.as_str());
        let ty = keys.require("type", &types, named)?.into_inner();
        let derivation = keys.take("value", "a Rust expression in a string", |toml| {
            String::deserialize(toml.clone()).ok()
        })?;
        let (domain, distribution) = if let Some(derivation) = derivation {
            (Domain::Derived(self.expression(&derivation)?), Distribution::Uniform)
        } else {
            let domain = match keys.values(ty)? {
                Some(values) => Domain::OneOf(values),
                None => keys.range(ty)?,
            };
            let distribution = keys.distribution(ty, &domain)?;
            (domain, distribution)
        };
        keys.finish()?;
        Ok(Input { name: name.get_ref().clone(), span: name.span(), ty, domain, distribution })
    }

    fn check_input_name(&self, name: &Spanned<String>) -> Result<()> {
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

pub fn float(toml: &Toml) -> Option<f64> {
    toml.as_float().or_else(|| toml.as_integer().map(|integer| integer as f64))
}

fn value(ty: Type, toml: &Toml) -> Option<Value> {
    match ty {
        Type::Int { .. } => {
            // TOML's integers end at `i64::MAX`, so a string of digits serves too.
            let number =
                toml.as_integer().map(i128::from).or_else(|| toml.as_str()?.parse().ok())?;
            ty.limits().filter(|(min, max)| (*min..=*max).contains(&number))?;
            Some(Value::Int(number))
        }
        Type::Bool => toml.as_bool().map(Value::Bool),
        Type::Char => toml.as_str()?.parse().ok().map(Value::Char),
        Type::F32 => float(toml).map(|wide| Value::F32(wide as f32)),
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
        _ => "a number".to_owned(),
    }
}
