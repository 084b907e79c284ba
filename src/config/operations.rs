//! The `[operations]` table. docs/operations.md describes the keys.

mod composite;
mod distribution;
mod input;

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use self::composite::Inputs;
use super::partitions::Usage;
use super::{Config, Named, in_file_order, schema};
use crate::error::Result;
use crate::model::operation;
use crate::model::operation::{Corpus, Domain, Expression, Input, Operation, Type};

const TIMEOUT: Duration = Duration::from_secs(5);
const MEMORY_MIB: u32 = 2048;
const MAX_STEPS: u8 = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `call` and `inputs`")]
pub struct Entry {
    /// A Rust expression over the inputs.
    #[schemars(with = "Option<String>")]
    call: Option<Spanned<String>>,
    /// In place of `call`: the path of a cargo-fuzz target's source.
    #[schemars(with = "Option<String>")]
    fuzz_target: Option<Spanned<String>>,
    /// Inputs that make this expression false, or panic, cannot occur.
    #[schemars(with = "Option<String>")]
    assume: Option<Spanned<String>>,
    /// An expression over the inputs and the call's `result`. False is a failure.
    #[schemars(with = "Option<String>")]
    check: Option<Spanned<String>>,
    /// How often the operation occurs, on any scale: 70, 0.7 or "70%". The default is 1.
    #[serde(default)]
    #[schemars(schema_with = "schema::usage")]
    usage: Option<Spanned<Usage>>,
    /// A call that takes longer has hung. The default is "5s".
    #[schemars(with = "Option<String>")]
    timeout: Option<Spanned<String>>,
    /// How much the process of a call may allocate. The default is 2048.
    memory_mib: Option<NonZeroU32>,
    /// Each input, by its name in the expressions.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, schema::Input>")]
    inputs: Named<input::Entry>,
    /// Calls on the `result` of `call`, which are made in any order and number.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Step>")]
    steps: Named<Step>,
    /// The most steps that follow one call. The default is 8.
    max_steps: Option<NonZeroU8>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `call` and `inputs`")]
struct Step {
    /// A Rust expression over `result` and the step's own inputs.
    #[schemars(with = "String")]
    call: Spanned<String>,
    /// Each input, by its name in the expression.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, schema::Input>")]
    inputs: Named<input::Entry>,
}

impl Config {
    pub fn operations(&self) -> Result<operation::Operations> {
        let entries = in_file_order(&self.file.operations);
        self.check_scale(&entries)?;
        let list = entries
            .into_iter()
            .map(|(name, entry)| self.operation(name, entry))
            .collect::<Result<_>>()?;
        Ok(operation::Operations { path: self.path.clone(), source: self.source.clone(), list })
    }

    /// Refuses a mix of percentages and plain numbers. Beside "70%", neither 30 nor the default of
    /// 1 has a clear meaning.
    fn check_scale(&self, entries: &[(&Spanned<String>, &Entry)]) -> Result<()> {
        let usage = |entry: &Entry| entry.usage.as_ref().map(|usage| *usage.get_ref());
        let (percentages, plain): (Vec<_>, Vec<_>) = entries
            .iter()
            .filter(|(_, entry)| usage(entry).is_none_or(|usage| usage.amount > 0.0))
            .partition(|(_, entry)| usage(entry).is_some_and(|usage| usage.is_percentage));
        let Some(&&(name, entry)) = plain.first() else { return Ok(()) };
        if percentages.is_empty() {
            return Ok(());
        }
        let span = entry.usage.as_ref().map_or(name.span(), Spanned::span);
        let error = self.error(span, "usage is given as a percentage for some operations only");
        Err(error.hint("write every operation's usage in the same way"))
    }

    fn operation(&self, name: &Spanned<String>, entry: &Entry) -> Result<Operation> {
        let optional = |text: &Option<_>| text.as_ref().map(|text| self.expression(text));
        let mut inputs = Inputs::new(self);
        for (name, entry) in in_file_order(&entry.inputs) {
            inputs.add(name, entry)?;
        }
        let mut steps = Vec::new();
        if !entry.steps.is_empty() {
            for number in 0..entry.max_steps.map_or(MAX_STEPS, NonZeroU8::get) {
                steps.push(inputs.step(number, &entry.steps)?);
            }
        }
        let (call, fuzz_target) = match (&entry.call, &entry.fuzz_target) {
            (Some(call), None) => (self.expression(call)?, None),
            (None, Some(path)) => {
                let path = Expression { text: path.get_ref().clone(), span: path.span() };
                if entry.inputs.is_empty() {
                    inputs.free.push(fuzzed_bytes(&path));
                }
                (Expression { text: String::new(), span: path.span.clone() }, Some(path))
            }
            _ => {
                let message = format!("operation `{name}` needs either `call` or `fuzz_target`");
                return Err(self.error(name.span(), message));
            }
        };
        let Inputs { free, derived, composites, warnings, .. } = inputs;
        Ok(Operation {
            name: name.get_ref().clone(),
            span: name.span(),
            call,
            assume: optional(&entry.assume).transpose()?,
            check: optional(&entry.check).transpose()?,
            usage: entry.usage.as_ref().map_or(1.0, |usage| usage.get_ref().amount),
            timeout: entry.timeout.as_ref().map_or(Ok(TIMEOUT), |text| self.timeout(text))?,
            memory: u64::from(entry.memory_mib.map_or(MEMORY_MIB, NonZeroU32::get)) << 20,
            inputs: [free, derived].concat(),
            composites,
            steps,
            fuzz_target,
            drops_result: false,
            warnings,
        })
    }

    /// Code whose brackets, strings and comments all close stays inside the block that the driver
    /// puts it in. The rest is for rustc to judge.
    fn expression(&self, text: &Spanned<String>) -> Result<Expression> {
        match text.get_ref().parse::<proc_macro2::TokenStream>() {
            Ok(tokens) if !tokens.is_empty() => {
                Ok(Expression { text: text.get_ref().clone(), span: text.span() })
            }
            _ => Err(self.error(text.span(), "this is not a Rust expression").hint(
                "check that it is not empty, and that its brackets and straight quotes pair up",
            )),
        }
    }

    fn timeout(&self, text: &Spanned<String>) -> Result<Duration> {
        match humantime::parse_duration(text.get_ref()) {
            Ok(timeout) if timeout.as_millis() > 0 => Ok(timeout),
            _ => {
                let message = r#"expected a time of at least 1ms, such as "200ms" or "5s""#;
                Err(self.error(text.span(), message))
            }
        }
    }
}

/// The input of a cargo-fuzz target. Its corpus is found once the target is read.
fn fuzzed_bytes(target: &Expression) -> Input {
    let domain = Domain::Text { min_len: 0, max_len: Domain::USUAL_LEN, alphabet: None };
    let path = Expression { text: String::new(), span: target.span.clone() };
    let corpus = Some(Corpus { path, sets_max_len: true, entries: Vec::new() });
    Input { corpus, ..Input::new("data".to_owned(), target.span.clone(), Type::Bytes, domain) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::{check_refused, parsed};

    fn table(keys: &str) -> String {
        format!("[operations.go]\n{keys}")
    }

    fn with_usages(first: &str, second: &str) -> String {
        format!("[operations.z]\ncall = 'z()'\n{first}\n[operations.a]\ncall = 'a()'\n{second}")
    }

    #[test]
    fn only_the_call_is_needed() {
        let go = parsed(&table("call = 'f()'")).operations().unwrap().list.remove(0);
        assert_eq!((go.usage, go.timeout), (1.0, Duration::from_secs(5)));
        assert_eq!((go.assume, go.check, go.inputs.len()), (None, None, 0));
    }

    #[test]
    fn each_key_is_read_with_its_place() {
        let source = table(
            "call = 'let v = f(x); v'\nassume = 'x > 0'\ncheck = 'result == \"}\"'\n\
             usage = 0.25\ntimeout = '1s 500ms'",
        );
        let go = parsed(&source).operations().unwrap().list.remove(0);
        assert_eq!((&*go.name, &source[go.span]), ("go", "go"));
        assert_eq!((go.usage, go.timeout), (0.25, Duration::from_millis(1500)));
        let expressions = [go.call, go.assume.unwrap(), go.check.unwrap()];
        for (read, text) in
            expressions.into_iter().zip(["let v = f(x); v", "x > 0", "result == \"}\""])
        {
            assert_eq!((&*read.text, &source[read.span]), (text, &*format!("'{text}'")));
        }
    }

    #[test]
    fn free_inputs_come_before_derived_ones_and_otherwise_as_in_the_file() {
        let source = table(
            "call = 'f()'\ninputs.z = { type = 'u8', value = 'y' }\ninputs.y.type = 'u8'\n\
             inputs.b = { type = 'u8', value = 'z' }\ninputs.a.type = 'u8'",
        );
        let inputs = parsed(&source).operations().unwrap().list.remove(0).inputs;
        assert_eq!(
            inputs.iter().map(|input| &input.name).collect::<Vec<_>>(),
            ["y", "a", "z", "b"]
        );
    }

    #[test]
    fn percentages_go_only_with_percentages_and_zero() {
        for (first, second, expected) in [
            ("usage = 3", "", [3.0, 1.0]),
            ("usage = '70%'", "usage = '30%'", [70.0, 30.0]),
            ("usage = '70%'", "usage = 0", [70.0, 0.0]),
            ("usage = '0%'", "", [0.0, 1.0]),
        ] {
            let list = parsed(&with_usages(first, second)).operations().unwrap().list;
            assert_eq!(list.iter().map(|operation| operation.usage).collect::<Vec<_>>(), expected);
        }
        let mixed = "usage is given as a percentage for some operations only\n\
                     write every operation's usage in the same way";
        check_refused(&[
            (with_usages("usage = «30»", "usage = '70%'"), mixed),
            (with_usages("usage = '70%'", "").replace(".a]", ".«a»]"), mixed),
        ]);
    }

    #[test]
    fn code_that_could_leave_its_block_is_refused() {
        let expected = "this is not a Rust expression\n\
                        check that it is not empty, and that its brackets and straight quotes pair up";
        for code in ["", "// nothing", "f(", "1 } fn g() {", "f(\"a)", "f() /* open", "f(“a”)"]
        {
            check_refused(&[
                (table(&format!("call = «'{code}'»")), expected),
                (table(&format!("call = 'f()'\nassume = «'{code}'»")), expected),
                (table(&format!("call = 'f()'\ncheck = «'{code}'»")), expected),
                (
                    table(&format!(
                        "call = 'f()'\ninputs.x.type = 'u8'\ninputs.x.value = «'{code}'»"
                    )),
                    expected,
                ),
            ]);
        }
    }

    #[test]
    fn other_mistakes_are_underlined() {
        let time = r#"expected a time of at least 1ms, such as "200ms" or "5s""#;
        check_refused(&[
            (table("call = 'f()'\ntimeout = «'5'»"), time),
            (table("call = 'f()'\ntimeout = «'999us'»"), time),
            (
                table("call = 'f()'\nusage = «-1»"),
                r#"usage must be a number that is not negative, such as 70, 0.7 or "70%""#,
            ),
            (
                "[operations.«go»]\ncheck = 'true'".to_owned(),
                "operation `go` needs either `call` or `fuzz_target`",
            ),
            (
                table("«input».x.type = 'u8'"),
                "unknown field `input`, expected one of `call`, `fuzz_target`, `assume`, `check`, \
                 `usage`, `timeout`, `memory_mib`, `inputs`, `steps`, `max_steps`",
            ),
        ]);
    }
}
