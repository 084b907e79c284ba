//! The inputs of one operation, with structs, enums, lists and steps taken apart into plain ones.

use std::ops::Range;

use toml::{Spanned, Table, Value as Toml};

use super::Step;
use super::input::{Entry, Keys};
use crate::config::{Config, Named, in_file_order};
use crate::error::Result;
use crate::model::operation::{Composite, Domain, Form, Input, Type};

/// Lists of lists multiply, and each part takes room in every input that is run.
const MOST_PARTS: usize = 10_000;

pub struct Inputs<'a> {
    config: &'a Config,
    /// The inputs whose values are drawn.
    pub free: Vec<Input>,
    /// The inputs whose values are computed from other inputs.
    pub derived: Vec<Input>,
    pub composites: Vec<Composite>,
    pub warnings: Vec<String>,
}

/// The kind of input that the `type` key names.
enum Kind<'a> {
    Plain(Type),
    List,
    Option,
    Path(&'a str),
}

/// A form, and its type as Rust spells it.
type Typed = (Form, String);

impl<'a> Inputs<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            free: Vec::new(),
            derived: Vec::new(),
            composites: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn add(&mut self, name: &Spanned<String>, entry: &Entry) -> Result<()> {
        self.config.check_input_name(name)?;
        let mut keys = Keys::new(self.config, name, entry);
        match kind(&mut keys)? {
            Kind::Plain(ty) => match keys.plain(ty, None)? {
                input if input.derivation().is_some() => self.derived.push(input),
                input => self.free.push(input),
            },
            kind => {
                let (form, ty) = self.form(kind, name, &mut keys)?;
                let span = name.span();
                let name = name.get_ref().clone();
                self.composites.push(Composite { name, span, ty, form });
            }
        }
        self.warnings.extend(keys.finish()?);
        Ok(())
    }

    /// One place in a sequence: no call, or any of `steps`.
    pub fn step(&mut self, number: u8, steps: &Named<Step>) -> Result<Form> {
        let mut options = vec![Form::Fixed(String::new())];
        let mut span = 0..0;
        for (name, step) in in_file_order(steps) {
            let mut code = vec![fixed("{ ")];
            for (variable, entry) in in_file_order(&step.inputs) {
                self.config.check_input_name(variable)?;
                let part =
                    Spanned::new(variable.span(), format!("{}.{name}.{variable}", number + 1));
                let (form, ty) = self.part(&part, entry)?;
                code.extend([Form::Fixed(format!("let {variable}: {ty} = ")), form, fixed("; ")]);
            }
            let call = Form::Written(self.config.expression(&step.call)?);
            code.extend([call, fixed(";"), fixed(" }")]);
            options.push(Form::Joined(code));
            span = name.span();
        }
        self.choice(&Spanned::new(span, format!("{}", number + 1)), options)
    }

    fn part(&mut self, name: &Spanned<String>, entry: &Entry) -> Result<Typed> {
        let mut keys = Keys::new(self.config, name, entry);
        let typed = if keys.has("value") {
            let declared = if keys.has("type") { Some(kind(&mut keys)?) } else { None };
            let ty = match declared {
                Some(Kind::Plain(ty)) => ty.rust(),
                _ => "_",
            };
            let code = keys.derivation()?.map(Form::Written);
            (Form::Joined(code.into_iter().collect()), ty.to_owned())
        } else {
            self.form(kind(&mut keys)?, name, &mut keys)?
        };
        self.warnings.extend(keys.finish()?);
        Ok(typed)
    }

    /// Reads a part that is nested in the keys of `outer`. TOML keeps no spans that deep, so errors
    /// point at `outer`. A bare `"u8"` is short for `{ type = "u8" }`.
    fn inner(&mut self, outer: &Spanned<String>, name: &str, keys: &Toml) -> Result<Typed> {
        let table: Table = match keys.as_table() {
            Some(table) => table.clone(),
            None => [("type".to_owned(), keys.clone())].into_iter().collect(),
        };
        let entry = table
            .into_iter()
            .map(|(key, value)| {
                (Spanned::new(outer.span(), key), Spanned::new(outer.span(), value))
            })
            .collect();
        self.part(&Spanned::new(outer.span(), format!("{outer}.{name}")), &entry)
    }

    fn form(
        &mut self,
        kind: Kind<'_>,
        name: &Spanned<String>,
        keys: &mut Keys<'_>,
    ) -> Result<Typed> {
        let expected_item = "a table with the `type` of what it holds";
        Ok(match kind {
            Kind::Plain(ty) => {
                let position = self.push(keys.plain(ty, None)?)?;
                (Form::Part(position), ty.rust().to_owned())
            }
            Kind::Option => {
                let item = keys.require("item", expected_item, Some)?.into_inner();
                let (some, ty) = self.inner(name, "item", item)?;
                let some = Form::Joined(vec![fixed("Some("), some, fixed(")")]);
                (self.choice(name, vec![fixed("None"), some])?, format!("Option<{ty}>"))
            }
            Kind::List => {
                let item = keys.require("item", expected_item, Some)?.into_inner();
                let count = |least: i64, most: i64| {
                    move |toml: &Toml| {
                        toml.as_integer().filter(|count| (least..=most).contains(count))
                    }
                };
                let most =
                    keys.require("max_len", "from 1 to 255 items", count(1, 255))?.into_inner();
                let least = keys.take("min_len", "from 0 to `max_len`", count(0, most))?;
                let len = self.number(name, least.map_or(0, Spanned::into_inner)..most + 1)?;
                let items = (0..most).map(|index| self.inner(name, &index.to_string(), item));
                let (items, types): (_, Vec<_>) = items.collect::<Result<_>>()?;
                (Form::List { len, items }, format!("Vec<{}>", types[0]))
            }
            Kind::Path(ty) => (self.named(ty, name, keys)?, ty.to_owned()),
        })
    }

    /// A struct, an enum, or with neither `fields` nor `variants` a type that is `Arbitrary`.
    fn named(&mut self, ty: &str, name: &Spanned<String>, keys: &mut Keys<'_>) -> Result<Form> {
        let path = if ty.contains("::<") { ty.to_owned() } else { ty.replacen('<', "::<", 1) };
        let is_fields = |toml: &&Toml| toml.is_table() || toml.is_array();
        let expected = "a table of inputs, or a list of them for a tuple";
        if let Some(fields) = keys.take("fields", expected, |toml| Some(toml).filter(is_fields))? {
            return self.literal(path, name, fields.get_ref());
        }
        let expected = "a table with the fields of each variant, and `{}` for none";
        let variants = keys.take("variants", expected, |toml| {
            let variants = toml.as_table()?;
            let is_valid =
                !variants.is_empty() && variants.values().all(|fields| is_fields(&fields));
            is_valid.then_some(variants)
        })?;
        let Some(variants) = variants else {
            let bytes = self.push(keys.plain(Type::Bytes, Some(Domain::USUAL_LEN))?)?;
            return Ok(Form::Arbitrary { bytes, ty: ty.to_owned() });
        };
        let options = variants.get_ref().iter().map(|(variant, fields)| {
            let name = Spanned::new(name.span(), format!("{name}.{variant}"));
            self.literal(format!("{path}::{variant}"), &name, fields)
        });
        let options = options.collect::<Result<_>>()?;
        self.choice(name, options)
    }

    /// The literal of a struct or a variant: `path { a: .. }`, `path(..)`, or without fields
    /// `path`.
    fn literal(&mut self, path: String, name: &Spanned<String>, fields: &Toml) -> Result<Form> {
        let is_tuple = fields.is_array();
        let (open, close) = if is_tuple { ("(", ")") } else { (" { ", " }") };
        let fields: Vec<(String, &Toml)> = match fields {
            Toml::Table(named) => named.iter().map(|(field, keys)| (field.clone(), keys)).collect(),
            Toml::Array(items) => {
                items.iter().enumerate().map(|(index, keys)| (index.to_string(), keys)).collect()
            }
            _ => Vec::new(),
        };
        let mut code = vec![Form::Fixed(path)];
        for (index, (field, keys)) in fields.iter().enumerate() {
            let before = if index == 0 { open } else { ", " };
            let label = if is_tuple { String::new() } else { format!("{field}: ") };
            let (value, _) = self.inner(name, field, keys)?;
            code.extend([Form::Fixed(format!("{before}{label}")), value]);
        }
        if !fields.is_empty() {
            code.push(fixed(close));
        }
        Ok(Form::Joined(code))
    }

    fn choice(&mut self, name: &Spanned<String>, options: Vec<Form>) -> Result<Form> {
        Ok(Form::Choice { selector: self.number(name, 0..options.len() as i64)?, options })
    }

    fn number(&mut self, name: &Spanned<String>, range: Range<i64>) -> Result<usize> {
        let ty = Type::Int { name: "u32", signed: false, bytes: 4 };
        let domain = Domain::Int { min: range.start.into(), max: (range.end - 1).into() };
        self.push(Input::new(name.get_ref().clone(), name.span(), ty, domain))
    }

    /// Adds a part to the free inputs, and returns its position among them.
    fn push(&mut self, input: Input) -> Result<usize> {
        if input.derivation().is_some() {
            return Err(self
                .config
                .error(input.span, "only a number or text can have a `value`")
                .hint("make the value in `call`"));
        }
        if self.free.len() >= MOST_PARTS {
            let message = format!("the inputs have more than {MOST_PARTS} parts");
            return Err(self.config.error(input.span, message).hint("shorten the lists"));
        }
        self.free.push(Input { is_part: true, ..input });
        Ok(self.free.len() - 1)
    }
}

fn fixed(code: &str) -> Form {
    Form::Fixed(code.to_owned())
}

fn kind<'a>(keys: &mut Keys<'a>) -> Result<Kind<'a>> {
    let expected = format!(
        "one of {}, list, option, or the path of a type, such as `app::Config`",
        Type::ALL.map(Type::name).join(", ")
    );
    let read = |toml: &'a Toml| match toml.as_str()? {
        "list" => Some(Kind::List),
        "option" => Some(Kind::Option),
        path if path.contains("::") => {
            syn::parse_str::<syn::Type>(path).ok().map(|_| Kind::Path(path))
        }
        name => Type::ALL.into_iter().find(|ty| ty.name() == name).map(Kind::Plain),
    };
    Ok(keys.require("type", &expected, read)?.into_inner())
}

#[cfg(test)]
mod tests {
    use crate::config::testing::{check_inputs_refused, parsed};
    use crate::model::operation::Value;

    #[test]
    fn parts_are_put_together_again_as_rust() {
        let source = "[operations.go]\ncall = 'f(x)'\nmax_steps = 2\n\
            inputs.d = { type = 'u8', value = '1' }\n\
            inputs.x = { type = 'a::S<u8>', fields = { \
                e = { type = 'a::E', variants = { Unit = {}, Pair = ['u8', { value = 'g()' }] } }, \
                l = { type = 'list', max_len = 2, item = { type = 'option', item = 'i8' } } } }\n\
            steps.push = { call = 'result.push(n);', inputs.n.type = 'u8' }";
        let operation = parsed(source).operations().unwrap().list.remove(0);
        let values = [7, 1, 1, -3, 1, 0, 0, 4, 0, 5, 1].map(Value::Int);
        assert_eq!(operation.slots().count(), values.len());
        assert_eq!(
            operation.arguments(&values)[0].to_string(),
            "let x: a::S<u8> = a::S::<u8> { e: a::E::Pair(7, g()), l: vec![Some(-3)] };"
        );
        assert_eq!(operation.steps_taken(&values), ["{ let n: u8 = 5; result.push(n); }"]);
    }

    #[test]
    fn a_mistake_in_a_part_names_it() {
        check_inputs_refused(&[(
            "type = 'a::S', fields = { name = 'str' }",
            "input `x.name` needs `max_len`\nset it to a number of bytes from 0 to 65536",
        )]);
    }
}
