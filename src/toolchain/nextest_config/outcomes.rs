//! What in nextest's configuration and flags can decide how a test ends. A key or a flag counts unless it
//! is listed here, and docs/promise.md prints the lists.

use toml::{Table, Value};

use super::NextestConfig;

/// A profile's keys that say which tests run and what is told of them.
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
/// Those that say which tests an override is for, or that no single test can notice.
const NOT_OF_ONE_TEST: [&str; 6] =
    ["bench", "filter", "global-timeout", "overrides", "priority", "scripts"];
/// Of keys and of flags.
const FOR_RETRIES: [&str; 2] = ["retries", "flaky-result"];
const RETRY_VARIABLES: [&str; 2] = ["NEXTEST_RETRIES", "NEXTEST_FLAKY_RESULT"];

/// Flags like the keys above, and whether each takes a value. We know how many tests run at once.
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
    /// The filterset of the tests that it is for, unless it is for all.
    pub filter: Option<String>,
    pub text: String,
    pub is_for_retries: bool,
    pub is_from_flag: bool,
}

impl NextestConfig {
    /// All of it at once, as the passes of store format 2 have it.
    pub fn for_outcomes(&self) -> String {
        let profiles = self.profiles().filter_map(Value::as_table).flatten();
        let settings = profiles.filter(|(key, _)| !WITHOUT_EFFECT.contains(&key.as_str()));
        let scripts = self.table.iter().filter(|(key, _)| key.starts_with("script"));
        settings.chain(scripts).map(|(key, value)| format!("{key} = {value}\n")).collect()
    }

    /// Those that win come first. One that loses to another counts all the same.
    pub fn run_settings(&self, flags: &[String]) -> Vec<RunSetting> {
        let mut profiles: Vec<&Table> = self.profiles().filter_map(Value::as_table).collect();
        // The default profile is its own last parent.
        profiles.dedup();
        let lists = profiles.iter().flat_map(|one| [one.get("overrides"), one.get("scripts")]);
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
            settings.extend(table.iter().filter(|(key, _)| counts(key)).map(|(key, value)| {
                RunSetting {
                    filter: filter.map(str::to_owned),
                    text: format!(
                        "{platform} {key} = {value} {}",
                        self.meaning(key, value, &overrides)
                    ),
                    is_for_retries: FOR_RETRIES.contains(&key.as_str()),
                    is_from_flag: false,
                }
            }));
        }
        settings
    }

    /// What a name of a test group or of a script stands for.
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
                    let members = overrides.iter().filter(|one| one.get(key) == Some(value));
                    parts.extend(members.filter_map(|one| one.get("filter")));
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
        let (flag, attached) =
            word.split_once('=').map_or((&**word, None), |(flag, value)| (flag, Some(value)));
        let name = flag.strip_prefix("--").unwrap_or_default();
        let mut value =
            || attached.or_else(|| words.next().map(String::as_str)).unwrap_or_default();
        match FLAGS_WITHOUT_EFFECT.iter().find(|(known, _)| *known == name) {
            Some((_, true)) => drop(value()),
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
        let settings = of_flags(&flags).into_iter().filter(|one| !one.text.contains("NEXTEST"));
        let settings: Vec<_> = settings.map(|one| (one.text, one.is_for_retries)).collect();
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
