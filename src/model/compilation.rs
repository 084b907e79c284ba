//! Cargo's flags that change what is compiled, with one spelling for each meaning.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::Key;
use crate::error::{Error, Result};
use crate::text;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Compilation {
    pub features: Features,
    pub profile: Option<String>,
    /// The target triple.
    pub target: Option<String>,
    /// Whether the measured packages are compiled with `cfg(coverage)`. Cargo has no flag for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cfg_coverage: bool,
    settings: Vec<ConfigValue>,
    /// The values of `--config` that only say how to reach a registry. They are no part of a build.
    #[serde(skip)]
    access: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Features {
    pub names: BTreeSet<String>,
    pub all: bool,
    pub no_default: bool,
}

/// A value of `--config`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ConfigValue {
    Open(String),
    /// It may hold a secret, so only the command that was given it has the value.
    Withheld {
        table: String,
        /// A sealed digest of the value.
        digest: String,
        #[serde(skip)]
        value: Option<String>,
    },
}

/// The tables of cargo's configuration that hold no credentials.
const OPEN_TABLES: [&str; 6] = ["build", "target", "host", "profile", "unstable", "resolver"];
/// The tables that only say how to reach a registry.
const ACCESS_TABLES: [&str; 5] = ["registry", "registries", "credential-alias", "http", "net"];

impl ConfigValue {
    fn new(value: &str, key: &Key) -> Self {
        match secret_table(value) {
            Some(table) => Self::Withheld {
                table: table.to_owned(),
                digest: sealed(&text::digest(value), key),
                value: Some(value.to_owned()),
            },
            None => Self::Open(value.to_owned()),
        }
    }

    fn value(&self) -> Result<&str> {
        match self {
            Self::Open(value) | Self::Withheld { value: Some(value), .. } => Ok(value),
            Self::Withheld { table, .. } => Err(Error::usage(format!(
                "this build needs a `--config {table}.…` whose value was not kept, as it may be a secret"
            ))
            .hint("give this command all the flags of that build")),
        }
    }
}

impl Display for ConfigValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open(value) => f.write_str(value),
            Self::Withheld { table, digest, .. } => write!(f, "{table}.<withheld {digest:.8}>"),
        }
    }
}

/// The first key of `KEY=VALUE`, or `None` for the path of a file.
fn table_of(setting: &str) -> Option<&str> {
    let (key, _) = setting.split_once('=')?;
    Some(key.split('.').next()?.trim_matches([' ', '"', '\'']))
}

/// The table that a setting is in, if that can hold a secret.
fn secret_table(setting: &str) -> Option<&str> {
    table_of(setting).filter(|table| !OPEN_TABLES.contains(table))
}

fn sealed(digest: &str, key: &Key) -> String {
    format!("{:016x}", key.seal("a value of --config", super::digest(digest)))
}

/// A value of `--config` as it may be printed.
pub fn without_secrets(setting: &str) -> String {
    secret_table(setting).map_or_else(|| setting.to_owned(), |table| format!("{table}.<withheld>"))
}

impl Features {
    /// Each of `lists` has names between spaces or commas.
    pub fn new(lists: &[impl AsRef<str>], all: bool, no_default: bool) -> Self {
        let names = lists.iter().flat_map(|list| list.as_ref().split([' ', ',']));
        let names = names.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Self { names, all, no_default }
    }

    pub fn flags(&self) -> impl Iterator<Item = String> + use<> {
        let names = self.names.iter().cloned().collect::<Vec<_>>().join(",");
        let mut flags = Vec::new();
        if !names.is_empty() {
            flags.push(format!("--features={names}"));
        }
        if self.all {
            flags.push("--all-features".to_owned());
        }
        if self.no_default {
            flags.push("--no-default-features".to_owned());
        }
        flags.into_iter()
    }
}

impl Compilation {
    pub fn new(features: Features, profile: Option<String>, target: Option<String>) -> Self {
        Self { features, profile, target, ..Self::default() }
    }

    /// Adds a value of `--config`.
    pub fn configure(&mut self, setting: &str, key: &Key) {
        match table_of(setting) {
            Some(table) if ACCESS_TABLES.contains(&table) => self.access.push(setting.to_owned()),
            _ => self.settings.push(ConfigValue::new(setting, key)),
        }
    }

    /// Seals the digests of the withheld values, which a store of format 2 had plain.
    pub fn seal_withheld(&mut self, key: &Key) {
        for setting in &mut self.settings {
            if let ConfigValue::Withheld { digest, .. } = setting {
                *digest = sealed(digest, key);
            }
        }
    }

    /// Becomes the build that `other` is, but keeps the withheld values that only this command
    /// knows.
    pub fn adopt(&mut self, other: &Self) {
        let known = |setting: &ConfigValue| {
            let given = self.settings.iter().find(|given| given.to_string() == setting.to_string());
            given.unwrap_or(setting).clone()
        };
        let settings = other.settings.iter().map(known).collect();
        *self = Self { settings, access: std::mem::take(&mut self.access), ..other.clone() };
    }

    /// Takes from `usual` each group of flags of which this has none. `names_features` is true if
    /// it has no features by the user's choice.
    pub fn fill_from(&mut self, usual: &Self, names_features: bool) {
        if !names_features && self.features.flags().next().is_none() {
            self.features = usual.features.clone();
        }
        self.profile = self.profile.take().or(usual.profile.clone());
        self.target = self.target.take().or(usual.target.clone());
        self.cfg_coverage |= usual.cfg_coverage;
        if self.settings.is_empty() {
            self.settings.clone_from(&usual.settings);
        }
        self.access.extend_from_slice(&usual.access);
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// The values of `--config`. Fails if one was withheld from the store that this comes from.
    pub fn settings(&self) -> Result<Vec<&str>> {
        let access = self.access.iter().map(|setting| Ok(setting.as_str()));
        self.settings.iter().map(ConfigValue::value).chain(access).collect()
    }

    /// The flags as nextest takes them. Fails as [`Self::settings`] does.
    pub fn flags(&self) -> Result<Vec<String>> {
        Ok(self.flags_with(self.settings()?))
    }

    /// As [`Self::flags`], for cargo itself.
    pub fn cargo_flags(&self) -> Result<Vec<String>> {
        let respelled = |flag: String| match flag.strip_prefix("--cargo-profile") {
            Some(value) => format!("--profile{value}"),
            None => flag,
        };
        Ok(self.flags()?.into_iter().map(respelled).collect())
    }

    /// The flags as we show them: without secrets, and without what changes no build.
    pub fn shown(&self) -> Vec<String> {
        let mut flags = self.flags_with(&self.settings);
        if self.cfg_coverage {
            flags.push("--cfg-coverage".to_owned());
        }
        flags
    }

    fn flags_with(&self, settings: impl IntoIterator<Item = impl Display>) -> Vec<String> {
        self.features
            .flags()
            .chain(self.profile.iter().map(|profile| format!("--cargo-profile={profile}")))
            .chain(self.target.iter().map(|triple| format!("--target={triple}")))
            .chain(settings.into_iter().map(|setting| format!("--config={setting}")))
            .collect()
    }
}

impl PartialEq for Compilation {
    fn eq(&self, other: &Self) -> bool {
        self.shown() == other.shown()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configured(settings: &[&str]) -> Compilation {
        let mut compilation = Compilation::default();
        let key = Key::from_secret(b"a key");
        settings.iter().for_each(|setting| compilation.configure(setting, &key));
        compilation
    }

    fn stored(compilation: &Compilation) -> Compilation {
        serde_json::from_value(serde_json::json!(compilation)).unwrap()
    }

    #[test]
    fn features_have_one_spelling() {
        let flags = |lists: &[&str]| Features::new(lists, false, false).flags().collect::<Vec<_>>();
        assert_eq!(flags(&["b a", "c,,a"]), ["--features=a,b,c"]);
        assert!(flags(&[""]).is_empty());
    }

    #[test]
    fn a_secret_reaches_cargo_and_nothing_else() {
        for setting in
            ["registries.own.token='s3'", "\"env\" . KEY = 's3'", "source.own.git='https://a:s3@b'"]
        {
            let given = configured(&[setting]);
            assert_eq!(given.flags().unwrap(), [format!("--config={setting}")]);
            let kept = format!("{}{:?}", serde_json::json!(given), given.shown());
            assert!(!(kept + &without_secrets(setting)).contains("s3"), "{setting}");
        }
    }

    #[test]
    fn a_withheld_value_tells_builds_apart_and_must_be_given_again() {
        let mut given = configured(&["env.KEY='a'", "profile.dev.opt-level=1", "more.toml"]);
        let earlier = stored(&given);
        let flags = given.flags().unwrap();
        assert_eq!(earlier, given);
        assert_ne!(earlier, configured(&["env.KEY='b'", "profile.dev.opt-level=1", "more.toml"]));
        assert!(earlier.flags().unwrap_err().to_string().contains("`--config env.…`"));
        given.adopt(&earlier);
        assert_eq!(given.flags().unwrap(), flags);
    }

    #[test]
    fn a_token_makes_no_other_build() {
        let mut given = configured(&["registry.token='t'"]);
        assert!(given.is_default());
        given.adopt(&stored(&configured(&["build.jobs=1"])));
        assert_eq!(given.settings().unwrap(), ["build.jobs=1", "registry.token='t'"]);
    }
}
