//! Finds the keys and flags of nextest that can change a test's outcome, so that the test reruns when they
//! change. Each counts unless it is listed here. docs/promise.md prints the lists.

use toml::{Table, Value};

use super::NextestConfig;

/// A profile's keys that only decide which tests run and how they are reported.
const WITHOUT_EFFECT: [&str; 10] = [
    "archive",
    "default-filter",
    "fail-fast",
    "failure-output",
    "final-status-level",
    "inherits",
    "junit",
    "status-level",
    "success-output",
    "test-threads",
];
/// Keys that say which tests an override is for, or that no single test can notice.
const NOT_OF_ONE_TEST: [&str; 6] =
    ["bench", "filter", "global-timeout", "overrides", "priority", "scripts"];
/// These are both keys and flags.
const FOR_RETRIES: [&str; 2] = ["retries", "flaky-result"];
const RETRY_VARIABLES: [&str; 2] = ["NEXTEST_RETRIES", "NEXTEST_FLAKY_RESULT"];

/// Flags that cannot change an outcome, and whether each takes a value. `--no-capture` runs tests one at a
/// time, but we account for that separately.
const FLAGS_WITHOUT_EFFECT: [(&str, bool); 18] = [
    ("color", true),
    ("fail-fast", false),
    ("failure-output", true),
    ("final-status-level", true),
    ("hide-progress-bar", false),
    ("max-fail", true),
    ("max-progress-running", true),
    ("message-format", true),
    ("message-format-version", true),
    ("no-capture", false),
    ("no-fail-fast", false),
    ("no-input-handler", false),
    ("no-output-indent", false),
    ("no-tests", true),
    ("show-progress", true),
    ("status-level", true),
    ("success-output", true),
    ("verbose", false),
];

#[derive(Debug, PartialEq)]
pub struct RunSetting {
    /// The filterset of the tests that the setting applies to, or `None` for all tests.
    pub filter: Option<String>,
    pub text: String,
    pub is_for_retries: bool,
    pub is_from_flag: bool,
}

impl NextestConfig {
    /// All settings that can change an outcome, as one text. Passes from store format 2 were recorded with it.
    pub fn for_outcomes(&self) -> String {
        let profiles = self.profiles().filter_map(Value::as_table).flatten();
        let settings = profiles.filter(|(key, _)| !WITHOUT_EFFECT.contains(&key.as_str()));
        let scripts = self.table.iter().filter(|(key, _)| key.starts_with("script"));
        settings.chain(scripts).map(|(key, value)| format!("{key} = {value}\n")).collect()
    }

    /// Lists the settings in order of precedence. One that is overridden by another still counts.
    pub fn run_settings(&self, flags: &[String]) -> Vec<RunSetting> {
        let mut profiles: Vec<&Table> = self.profiles().filter_map(Value::as_table).collect();
        // If the active profile is the default one, it is listed twice.
        profiles.dedup();
        let lists =
            profiles.iter().flat_map(|profile| [profile.get("overrides"), profile.get("scripts")]);
        let overrides: Vec<&Table> = lists
            .flatten()
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(Value::as_table)
            .collect();

        let mut settings = of_flags(flags);
        for table in overrides.iter().chain(&profiles) {
            let filter = table.get("filter").and_then(Value::as_str);
            let platform = table.get("platform").map(Value::to_string).unwrap_or_default();
            let counts = |key: &str| {
                key != "platform"
                    && !WITHOUT_EFFECT.contains(&key)
                    && !NOT_OF_ONE_TEST.contains(&key)
            };
            for (key, value) in table.iter().filter(|(key, _)| counts(key)) {
                let meaning = self.meaning(key, value, &overrides);
                settings.push(RunSetting {
                    filter: filter.map(str::to_owned),
                    text: format!("{platform} {key} = {value} {meaning}"),
                    is_for_retries: FOR_RETRIES.contains(&key.as_str()),
                    is_from_flag: false,
                });
            }
        }
        settings
    }

    /// Returns the definitions of the test groups or scripts that `value` names, as editing a definition
    /// changes the setting too.
    fn meaning(&self, key: &str, value: &Value, overrides: &[&Table]) -> String {
        let mut parts = Vec::new();
        let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for name in names.iter().filter_map(Value::as_str) {
            let definition = |path: &[&str]| {
                let top = self.table.get(path[0]);
                path[1..].iter().chain([&name]).fold(top, |table, key| table?.get(key))
            };
            match key {
                "test-group" => {
                    parts.extend(definition(&["test-groups"]));
                    // A test that leaves the group can run beside the others.
                    let members = overrides.iter().filter(|rule| rule.get(key) == Some(value));
                    parts.extend(members.filter_map(|rule| rule.get("filter")));
                }
                "setup" => {
                    parts.extend(definition(&["scripts", "setup"]).or(definition(&["script"])))
                }
                "run-wrapper" => parts.extend(definition(&["scripts", "wrapper"])),
                _ => {}
            }
        }
        parts.iter().map(ToString::to_string).collect()
    }
}

fn of_flags(flags: &[String]) -> Vec<RunSetting> {
    let setting = |text, is_for_retries| RunSetting {
        filter: None,
        text,
        is_for_retries,
        is_from_flag: true,
    };
    let variables = RETRY_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut settings: Vec<_> = variables.map(|pair| setting(format!("{pair:?}"), true)).collect();
    let mut words = flags.iter();
    while let Some(word) = words.next() {
        let (flag, attached) = match word.split_once('=') {
            Some((flag, value)) => (flag, Some(value)),
            None => (word.as_str(), None),
        };
        let name = flag.strip_prefix("--").unwrap_or_default();
        let mut value =
            || attached.or_else(|| words.next().map(String::as_str)).unwrap_or_default();
        match FLAGS_WITHOUT_EFFECT.iter().find(|(known, _)| *known == name) {
            Some((_, true)) => {
                // Skip the flag's value, which may be the next word.
                value();
            }
            Some((_, false)) => {}
            None if FOR_RETRIES.contains(&name) => {
                settings.push(setting(format!("{flag}={}", value()), true))
            }
            None => settings.push(setting(word.clone(), false)),
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_counts_unless_it_is_known_to_have_no_effect() {
        let flags = "--status-level all --retries 2 --color=never --stress-count 3 --no-capture";
        let flags: Vec<String> = flags.split(' ').map(str::to_owned).collect();
        let settings =
            of_flags(&flags).into_iter().filter(|setting| !setting.text.contains("NEXTEST"));
        let settings: Vec<_> =
            settings.map(|setting| (setting.text, setting.is_for_retries)).collect();
        let expected = [("--retries=2", true), ("--stress-count", false), ("3", false)];
        assert_eq!(
            settings,
            expected.map(|(text, is_for_retries)| (text.to_owned(), is_for_retries))
        );
    }

    #[test]
    fn the_manual_prints_each_key_and_flag_by_which_a_test_is_spared() {
        let manual = include_str!("../../../docs/promise.md");
        let flags = FLAGS_WITHOUT_EFFECT.map(|(flag, _)| flag);
        let keys = ["bench", "global-timeout", "priority"];
        for name in WITHOUT_EFFECT.iter().chain(&keys).chain(&flags) {
            assert!(manual.contains(&format!("{name}`")), "{name}");
        }
    }
}
