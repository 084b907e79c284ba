//! The `[scopes]` table.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::Config;
use crate::error::{Error, Result};
use crate::model::operation::Operations;
use crate::text;

/// A key that is left out differs from an empty list, which is refused.
type List<T> = Option<Spanned<Vec<Spanned<T>>>>;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with keys such as `entry` and `exclude`")]
pub struct Keys {
    /// Whose code is counted: members or dependencies, by name or glob. The default is the workspace.
    #[schemars(with = "Option<Vec<String>>", length(min = 1))]
    packages: List<String>,
    /// Function paths or globs. What they can call is in scope.
    #[schemars(with = "Option<Vec<String>>", length(min = 1))]
    entry: List<String>,
    /// Commands, each a list of strings. What they execute is in scope.
    #[schemars(with = "Option<Vec<Vec<String>>>", length(min = 1))]
    workload: List<Words>,
    /// Names of operations. What their inputs can reach is in scope.
    #[schemars(with = "Option<Vec<String>>", length(min = 1))]
    operations: List<String>,
    /// A file that `cargo covrel learn` wrote, from the workspace root. What it ran is in scope.
    #[schemars(with = "Option<String>")]
    usage: Option<Spanned<String>>,
    /// Files, directories and functions to leave out.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    exclude: Vec<Spanned<String>>,
}

/// A program and its arguments.
#[derive(Deserialize, Serialize)]
#[serde(try_from = "toml::Value")]
pub struct Words(pub Vec<String>);

impl TryFrom<toml::Value> for Words {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value.try_into::<Vec<String>>() {
            Ok(words) if !words.is_empty() => Ok(Self(words)),
            _ => Err(
                r#"each command is a list of strings, as in `workload = [["cargo", "run", "--", "a.txt"]]`"#,
            ),
        }
    }
}

/// One scope, as the user wrote it.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub name: &'a Spanned<String>,
    pub keys: &'a Keys,
    config: &'a Config,
}

impl<'a> Definition<'a> {
    pub fn packages(&self) -> &'a [Spanned<String>] {
        items(&self.keys.packages)
    }

    pub fn entry(&self) -> &'a [Spanned<String>] {
        items(&self.keys.entry)
    }

    pub fn workload(&self) -> &'a [Spanned<Words>] {
        items(&self.keys.workload)
    }

    /// The operations that the scope names, in the order of the file.
    pub fn operations(&self) -> Result<Operations> {
        let mut operations = self.config.operations()?;
        let names = items(&self.keys.operations);
        let known = || operations.list.iter().map(|operation| &operation.name);
        let is_known = |name: &str| known().any(|known_name| known_name == name);
        if let Some(name) = names.iter().find(|name| !is_known(name.get_ref())) {
            let error = self.error(name, format!("there is no operation `{name}`"));
            return Err(error.hint(match text::nearest(name.get_ref(), known()).as_str() {
                "" => format!("add `[operations.{name}]`, with a `call` and its `inputs`"),
                nearest => format!("the nearest are {nearest}"),
            }));
        }
        let is_named = |wanted: &str| names.iter().any(|name| name.get_ref() == wanted);
        operations.list.retain(|operation| is_named(&operation.name));
        Ok(operations)
    }

    pub fn has_operations(&self) -> bool {
        self.keys.operations.is_some()
    }

    pub fn usage(&self) -> Option<&'a Spanned<String>> {
        self.keys.usage.as_ref()
    }

    pub fn exclude(&self) -> &'a [Spanned<String>] {
        &self.keys.exclude
    }

    /// Whether code must run, or be built, to find the scope. Otherwise it is what its usage
    /// ran or, without one, all that is not excluded.
    pub fn has_sources(&self) -> bool {
        !self.entry().is_empty() || !self.workload().is_empty() || self.has_operations()
    }

    /// An error that underlines `item`.
    pub fn error<T>(&self, item: &Spanned<T>, message: impl Display) -> Error {
        self.config.error(item.span(), message)
    }

    fn check_list<T>(&self, key: &str, list: &List<T>) -> Result<()> {
        match list {
            Some(list) if list.get_ref().is_empty() => Err(self
                .error(list, format!("`{key}` of scope `{}` is empty", self.name))
                .hint("fill the list, or leave the key out")),
            _ => Ok(()),
        }
    }
}

fn items<T>(list: &List<T>) -> &[Spanned<T>] {
    list.as_ref().map_or(&[], |list| list.get_ref())
}

impl Config {
    pub fn scopes(&self) -> impl Iterator<Item = Definition<'_>> {
        self.file.scopes.iter().map(|(name, keys)| Definition { name, keys, config: self })
    }

    pub fn scope(&self, name: &str) -> Result<Definition<'_>> {
        self.scopes().find(|scope| scope.name.get_ref() == name).ok_or_else(|| {
            let known = text::nearest(name, self.scopes().map(|scope| scope.name.get_ref()));
            Error::usage(format!("there is no scope `{name}`")).hint(match known.as_str() {
                "" => format!(
                    "add `[scopes.{name}]` to covrel.toml, with `entry`, `workload` or `operations`"
                ),
                _ => format!("the nearest in `{}` are {known}", self.path),
            })
        })
    }

    pub(super) fn check_scopes(&self) -> Result<()> {
        for scope in self.scopes() {
            scope.check_list("packages", &scope.keys.packages)?;
            scope.check_list("entry", &scope.keys.entry)?;
            scope.check_list("operations", &scope.keys.operations)?;
            scope.operations()?;
            scope.check_list("workload", &scope.keys.workload)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::{check_error, check_refused, parsed};

    const OPERATIONS: &str =
        "operations = { write.call = 'w()', idle.call = 'i()', read.call = 'r()' }";

    fn texts(items: &[Spanned<String>]) -> Vec<&str> {
        items.iter().map(|item| item.get_ref().as_str()).collect()
    }

    #[test]
    fn each_key_is_read_as_written() {
        let marked = format!(
            "{OPERATIONS}\n[scopes.a]\npackages = ['p*']\nentry = ['z::f', «'a::g'»]\n\
             workload = [['cargo', 'run', 'a b'], ['./demo']]\nexclude = ['src/debug']\n\
             operations = ['read', 'write', 'read']"
        );
        let config = parsed(&marked);
        let scope = config.scope("a").unwrap();
        assert_eq!(texts(scope.packages()), ["p*"]);
        assert_eq!(texts(scope.entry()), ["z::f", "a::g"]);
        assert_eq!(texts(scope.exclude()), ["src/debug"]);
        let commands = scope.workload().iter().map(|words| words.get_ref().0.join("|"));
        assert_eq!(commands.collect::<Vec<_>>(), ["cargo|run|a b", "./demo"]);
        let operations = scope.operations().unwrap().list;
        let names: Vec<_> = operations.iter().map(|operation| &operation.name).collect();
        assert_eq!(names, ["write", "read"]);
        check_error(&scope.error(&scope.entry()[1], "wrong"), &marked, "wrong");
    }

    #[test]
    fn only_entries_workloads_and_operations_are_sources() {
        for (keys, expected) in [
            ("", (false, false)),
            ("packages = ['a']\nexclude = []", (false, false)),
            ("entry = ['f']", (true, false)),
            ("workload = [['a']]", (true, false)),
            ("operations = ['read']", (true, true)),
        ] {
            let config = parsed(&format!("{OPERATIONS}\n[scopes.a]\n{keys}"));
            let scope = config.scope("a").unwrap();
            assert_eq!((scope.has_sources(), scope.has_operations()), expected, "{keys}");
        }
    }

    #[test]
    fn an_empty_list_is_refused() {
        for key in ["packages", "entry", "workload", "operations"] {
            let expected =
                format!("`{key}` of scope `a` is empty\nfill the list, or leave the key out");
            check_refused(&[(format!("[scopes.a]\n{key} = «[]»"), &expected)]);
        }
    }

    #[test]
    fn mistakes_are_underlined() {
        let words = r#"each command is a list of strings, as in `workload = [["cargo", "run", "--", "a.txt"]]`"#;
        check_refused(&[
            ("scopes.a.workload = «['cargo run']»", words),
            ("scopes.a.workload = «[['a'], []]»", words),
            ("scopes.a.workload = «[['sleep', 1]]»", words),
            (
                "scopes.a.operations = [«'read'»]",
                "there is no operation `read`\nadd `[operations.read]`, with a `call` and its `inputs`",
            ),
            (
                &format!("{OPERATIONS}\nscopes.a.operations = ['idle', «'reads'»]"),
                "there is no operation `reads`\nthe nearest are `read`, `idle`, `write`",
            ),
            (
                "scopes.a.«entries» = ['f']",
                "unknown field `entries`, expected one of `packages`, `entry`, `workload`, \
                 `operations`, `usage`, `exclude`",
            ),
        ]);
    }

    #[test]
    fn an_unknown_scope_gets_the_nearest_or_how_to_add_it() {
        for (source, hint) in [
            ("", "add `[scopes.pars]` to covrel.toml, with `entry`, `workload` or `operations`"),
            ("[scopes.gui]\n[scopes.parse]", "the nearest in `covrel.toml` are `parse`, `gui`"),
        ] {
            let error = parsed(source).scope("pars").err().unwrap();
            check_error(&error, source, &format!("there is no scope `pars`\n{hint}"));
        }
    }
}
