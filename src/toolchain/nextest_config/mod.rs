//! The user's nextest configuration, and copies of it with our additions.
//!
//! The user's settings silently take precedence over those of a `--tool-config-file`. So we copy their
//! file, and put our overrides first in the active profile. <https://nexte.st/docs/configuration/>

mod outcomes;

use std::num::NonZeroUsize;

use camino::{Utf8Path, Utf8PathBuf};
pub use outcomes::RunSetting;
use toml::{Table, Value};

use super::cargo_config::platform_is;
use super::junit::Junit;
use super::nextest_version;
use super::priority::priorities;
use crate::error::{Error, Result};
use crate::model::TestName;
use crate::text;
use crate::toolchain::filterset;

#[derive(Clone)]
pub struct NextestConfig {
    table: Table,
    profile: String,
    workspace_root: Utf8PathBuf,
    /// Whether the default filter can come from a profile that is inherited by name.
    inherits_filters: bool,
}

impl NextestConfig {
    pub fn load(
        workspace_root: &Utf8Path,
        file: Option<&Utf8Path>,
        profile: Option<&str>,
    ) -> Result<Self> {
        let path = match file {
            Some(file) => file.to_owned(),
            None => workspace_root.join(".config/nextest.toml"),
        };
        let source =
            if file.is_some() || path.exists() { text::read(&path)? } else { String::new() };
        let table: Table =
            toml::from_str(&source).map_err(|error| Error::toml(&path, &source, &error))?;

        let profile = profile.unwrap_or("default");
        let defined =
            table.get("profile").and_then(Value::as_table).into_iter().flat_map(Table::keys);
        let known: Vec<&str> = defined.map(String::as_str).chain(["default"]).collect();
        if !known.contains(&profile) && profile != "default-miri" {
            return Err(Error::usage(format!("nextest has no profile `{profile}` in `{path}`"))
                .hint(format!(
                    "the nearest are {}; for a cargo profile, use `--cargo-profile`",
                    text::nearest(profile, known)
                )));
        }
        let parent =
            table.get("profile").and_then(|profiles| profiles.get(profile)?.get("inherits"));
        Ok(Self {
            inherits_filters: parent.is_some() && nextest_version::inherits_filters()?,
            table,
            profile: profile.to_owned(),
            workspace_root: workspace_root.to_owned(),
        })
    }

    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// The active profile, then those that it inherits from.
    fn profiles(&self) -> impl Iterator<Item = &Value> {
        let profiles = self.table.get("profile").and_then(Value::as_table);
        let named = move |name: &str| profiles?.get(name);
        std::iter::successors(named(&self.profile), move |profile| {
            named(profile.get("inherits")?.as_str()?)
        })
        // A cycle must not make this endless. Reporting it is left to nextest.
        .take(profiles.map_or(0, Table::len))
        .chain(named("default"))
    }

    /// The filterset that decides which tests run by default, when building for `target`.
    pub fn default_filter(&self, target: Option<&str>) -> Option<&str> {
        let named = |name: &str| self.table.get("profile")?.get(name);
        let profiles: Vec<&Value> = if self.inherits_filters {
            self.profiles().collect()
        } else {
            [&*self.profile, "default"].into_iter().filter_map(named).collect()
        };
        let profiles = || profiles.iter().copied();
        let overrides =
            profiles().filter_map(|profile| profile.get("overrides")?.as_array()).flatten();
        let applying = overrides
            .filter(|entry| entry.get("platform").is_some_and(|spec| is_built_for(spec, target)));
        let filter =
            applying.chain(profiles()).find_map(|entry| entry.get("default-filter")?.as_str());
        filter.filter(|filter| filter.trim() != "all()")
    }

    /// The filtersets of the tests that a setup script runs for.
    pub fn setup_filters(&self) -> impl Iterator<Item = &str> {
        let rules =
            self.profiles().filter_map(|profile| profile.get("scripts")?.as_array()).flatten();
        let rules = rules.filter(|rule| rule.get("setup").is_some());
        rules.map(|rule| rule.get("filter").and_then(Value::as_str).unwrap_or("all()"))
    }

    /// How many tests run at once, given the value of `--test-threads` if there is one.
    pub fn threads(&self, flag: Option<Threads>) -> usize {
        let configured = self
            .profiles()
            .find_map(|profile| profile.get("test-threads"))
            .and_then(Value::as_integer);
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        match flag.or(configured.map(Threads::Count)) {
            Some(Threads::Count(count)) if count > 0 => count as usize,
            Some(Threads::Count(spare)) => {
                cores.saturating_sub(spare.unsigned_abs() as usize).max(1)
            }
            Some(Threads::AllCores) | None => cores,
        }
    }

    /// How many failures end a run by the profile's `fail-fast`, which is on by default.
    pub fn max_fail(&self) -> usize {
        match self.profiles().find_map(|profile| profile.get("fail-fast")) {
            None | Some(Value::Boolean(true)) => 1,
            Some(setting) => {
                let limit = setting.get("max-fail").and_then(Value::as_integer);
                limit.map_or(usize::MAX, |limit| limit.max(1) as usize)
            }
        }
    }

    /// Where the user expects a JUnit report, if they do.
    pub(super) fn junit_path(&self) -> Option<Utf8PathBuf> {
        let path =
            self.profiles().find_map(|profile| profile.get("junit")?.get("path")?.as_str())?;
        let store = self.table.get("store").and_then(|store| store.get("dir")?.as_str());
        let store = self.workspace_root.join(store.unwrap_or("target/nextest"));
        Some(store.join(&self.profile).join(path))
    }

    /// Writes an empty JUnit report, if the profile asks for one. Otherwise a command that has run no test
    /// would leave the report of an earlier run in place.
    pub fn report_no_tests(&self) -> Result<()> {
        let Some(path) = self.junit_path() else { return Ok(()) };
        Junit::empty().save(&path)
    }

    /// Adds these tests to the JUnit report that a run has just written, if the profile asks for one.
    pub fn report_skipped<'a>(
        &self,
        tests: impl ExactSizeIterator<Item = (&'a TestName, &'a str)>,
    ) -> Result<()> {
        let Some(path) = self.junit_path() else { return Ok(()) };
        if tests.len() == 0 {
            return Ok(());
        }
        let mut junit = Junit::default();
        junit.add(&path)?;
        junit.add_skipped(tests);
        junit.save(&path)
    }

    pub(super) fn with_junit_at(&self, path: &Utf8Path) -> Self {
        let mut copy = self.clone();
        let junit = child(copy.active_profile(), "junit");
        junit.insert("path".to_owned(), path.as_str().into());
        if self.junit_path().is_none() {
            junit.insert("store-failure-output".to_owned(), false.into());
            // A report makes nextest create its store, which by default is in the workspace.
            let store_dir = path.with_file_name("store");
            child(&mut copy.table, "store").insert("dir".to_owned(), store_dir.as_str().into());
        }
        copy
    }

    /// Puts a file of the target directory in archives, beside those that the user wants there.
    pub(super) fn with_archived(&self, file: &str) -> Self {
        let included =
            self.profiles().find_map(|profile| profile.get("archive")?.get("include")?.as_array());
        let mut included = included.cloned().unwrap_or_default();
        included.push(toml::toml! { path = file relative-to = "target" }.into());
        let mut copy = self.clone();
        child(copy.active_profile(), "archive").insert("include".to_owned(), included.into());
        copy
    }

    /// Makes nextest start the target runner, which is our shim, around each wrapper script. By default the
    /// script would take its place. <https://nexte.st/docs/configuration/wrapper-scripts/>
    pub fn with_runner_around_wrappers(&self) -> Self {
        let mut copy = self.clone();
        let wrappers = copy
            .table
            .get_mut("scripts")
            .and_then(|scripts| scripts.get_mut("wrapper")?.as_table_mut());
        for wrapper in
            wrappers.into_iter().flatten().filter_map(|(_, wrapper)| wrapper.as_table_mut())
        {
            wrapper.insert("target-runner".to_owned(), "around-wrapper".into());
        }
        copy
    }

    /// Points each script that is relative to the target directory at the user's directory, `theirs`, unless
    /// our build in `ours` has it too.
    pub fn with_scripts_from(&self, theirs: &Utf8Path, ours: &Utf8Path) -> Self {
        let mut copy = self.clone();
        let kinds =
            copy.table.get_mut("scripts").and_then(Value::as_table_mut).into_iter().flatten();
        let scripts = kinds.filter_map(|(_, of_kind)| of_kind.as_table_mut()).flatten();
        for command in scripts.filter_map(|(_, script)| script.get_mut("command")) {
            let words = match command.get("command-line") {
                Some(Value::String(line)) => shell_words::split(line).ok(),
                words => words.and_then(|words| words.clone().try_into().ok()),
            };
            if command.get("relative-to").and_then(Value::as_str) == Some("target")
                && let Some(mut words) = words
                && let Some(program) = words.first_mut().filter(|word| !ours.join(word).exists())
            {
                *program = theirs.join(&program).into_string();
                command["command-line"] = words.into();
            }
        }
        copy
    }

    /// Spells out each `default()` in the filters of overrides and scripts. We are about to replace the
    /// default filter, which would change their meaning.
    fn without_default(&self, target: Option<&str>) -> Self {
        let meaning = format!("({})", self.default_filter(target).unwrap_or("all()"));
        let mut copy = self.clone();
        let profiles = child(&mut copy.table, "profile").iter_mut();
        let lists = profiles.filter_map(|(_, profile)| profile.as_table_mut()).flatten();
        let rules = lists.filter_map(|(_, list)| list.as_array_mut()).flatten();
        for rule in rules {
            if let Some(Value::String(filter)) = rule.get_mut("filter") {
                *filter = filterset::with_default_as(filter, &meaning);
            }
        }
        copy
    }

    /// Makes nextest run exactly these tests, and start them as nearly in this order as it can.
    pub fn with_selection(&self, tests: &[&TestName], target: Option<&str>) -> Self {
        let entry = |fields: [(&str, Value); 2]| {
            Value::Table(fields.map(|(key, value)| (key.to_owned(), value)).into_iter().collect())
        };
        let filter = |tests: &[&TestName]| Value::from(filterset::write(tests.iter().copied()));
        let mut overrides =
            vec![entry([("platform", "cfg(all())".into()), ("default-filter", filter(tests))])];
        for (priority, level) in priorities(tests) {
            overrides.push(entry([("filter", filter(level)), ("priority", priority.into())]));
        }
        let mut copy = self.without_default(target);
        let profile = copy.active_profile();
        if let Some(users_overrides) = profile.get("overrides").and_then(Value::as_array) {
            overrides.extend(users_overrides.iter().cloned());
        }
        profile.insert("overrides".to_owned(), overrides.into());
        copy
    }

    fn active_profile(&mut self) -> &mut Table {
        child(child(&mut self.table, "profile"), &self.profile)
    }
}

impl std::fmt::Display for NextestConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.fmt(f)
    }
}

/// The value of nextest's `--test-threads`.
#[derive(Clone, Copy, Debug)]
pub enum Threads {
    AllCores,
    /// A negative count is subtracted from the number of cores.
    Count(i64),
}

impl std::str::FromStr for Threads {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(count) if count != 0 => Ok(Self::Count(count)),
            _ if text == "num-cpus" => Ok(Self::AllCores),
            _ => Err("give a whole number other than 0, or `num-cpus`"),
        }
    }
}

/// Returns the table under `key`, after making an empty one if something else or nothing is there.
fn child<'a>(table: &'a mut Table, key: &str) -> &'a mut Table {
    let value = table.entry(key).or_insert_with(|| Table::new().into());
    if !value.is_table() {
        *value = Table::new().into();
    }
    value.as_table_mut().expect("it was just made a table")
}

/// Whether an override's `platform` holds. As in nextest, what cannot be decided holds.
fn is_built_for(platform: &Value, target: Option<&str>) -> bool {
    let holds = |spec: Option<&Value>, triple| {
        spec.and_then(Value::as_str).and_then(|spec| platform_is(spec, triple)).unwrap_or(true)
    };
    holds(platform.get("host"), None) && holds(platform.get("target").or(Some(platform)), target)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(source: &str, profile: &str) -> NextestConfig {
        NextestConfig {
            table: source.parse().unwrap(),
            profile: profile.to_owned(),
            workspace_root: "/w".into(),
            inherits_filters: false,
        }
    }

    #[test]
    fn settings_are_inherited() {
        let source = r#"
            profile.default = { test-threads = 3, junit.path = "a.xml", default-filter = "test(a)" }
            profile.ci = { test-threads = 5, default-filter = "all()" }
            profile.nightly = { inherits = "ci" }"#;
        let nightly = config(source, "nightly");
        assert_eq!((nightly.threads(None), nightly.threads(Some(Threads::Count(-9999)))), (5, 1));
        assert_eq!(nightly.junit_path().unwrap(), "/w/target/nextest/nightly/a.xml");
        assert_eq!(nightly.default_filter(None), Some("test(a)"));
        assert_eq!(NextestConfig { inherits_filters: true, ..nightly }.default_filter(None), None);
        assert_eq!(config(source, "ci").default_filter(None), None);
    }

    #[test]
    fn an_override_for_the_platform_sets_the_default_filter() {
        let source = r#"
            [profile.default]
            default-filter = "test(a)"
            overrides = [{ platform = "cfg(windows)", default-filter = "test(w)" }]"#;
        let config = config(source, "default");
        assert_eq!(config.default_filter(Some("x86_64-pc-windows-msvc")), Some("test(w)"));
        assert_eq!(config.default_filter(Some("x86_64-unknown-linux-gnu")), Some("test(a)"));
    }
}
