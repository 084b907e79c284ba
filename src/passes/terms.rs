//! The terms on which tests run now: what covrel.toml and nextest's settings say of each.

use std::collections::BTreeSet;

use super::fact::{Setting, State, Subject};
use crate::model::{TestName, digest};
use crate::text::{self, PathSet};
use crate::toolchain::secret;

/// The variables by which nextest tells a test of its settings.
pub const FROM_TERMS: [&str; 3] =
    ["NEXTEST_PROFILE", "NEXTEST_TEST_THREADS", "NEXTEST_TOTAL_ATTEMPTS"];

pub struct Terms {
    pub rules: Vec<InputRule>,
    pub settings: Vec<SettingRule>,
    /// The name of nextest's profile.
    pub profile: String,
    /// How many tests run at once.
    pub threads: usize,
    /// The tests that `[passes] always` names.
    pub always: BTreeSet<TestName>,
    /// Whether the self-check has found that we miss edits here.
    pub is_distrusted: bool,
    pub vouched: Vouched,
}

/// An `[[inputs]]` entry.
pub struct InputRule {
    pub paths: PathSet,
    pub tests: BTreeSet<TestName>,
}

/// Something in nextest's configuration or flags that can decide how a test ends.
pub struct SettingRule {
    pub setting: Setting,
    pub text: String,
    /// Whether it is from a flag or a variable, which can hold a secret.
    pub is_private: bool,
    /// The tests that it applies to, or `None` for all.
    pub tests: Option<BTreeSet<TestName>>,
}

/// What the user vouches does not matter: `ignore_variables` and `ignore_paths` in `[passes]`.
#[derive(Clone, Default)]
pub struct Vouched {
    pub variables: Vec<String>,
    pub paths: PathSet,
}

/// The terms of one test.
#[derive(Clone, Default)]
pub struct TestTerms {
    /// The subjects of the rules that name it.
    pub rules: Vec<Subject>,
    pub settings: Vec<(Setting, State)>,
    /// Why no pass lets it be left out, if none does.
    pub always: Option<Always>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Always {
    Named,
    Distrusted,
}

impl Terms {
    pub fn of(&self, test: &TestName) -> TestTerms {
        let rules = self.rules.iter().filter(|rule| rule.tests.contains(test));
        let mut settings: Vec<_> = [Setting::Running, Setting::Retries]
            .map(|setting| (setting, self.state(setting, test)))
            .into();
        settings.push((Setting::Serial, State::Plain(u64::from(self.threads == 1))));
        let always = if self.is_distrusted {
            Some(Always::Distrusted)
        } else {
            self.always.contains(test).then_some(Always::Named)
        };
        let rules = rules.map(|rule| Subject::Rule(rule.paths.patterns().to_vec())).collect();
        TestTerms { rules, settings, always }
    }

    /// For each of [`FROM_TERMS`], a digest of what nextest makes it from.
    pub fn variables(&self) -> [u64; FROM_TERMS.len()] {
        let retries = self.settings.iter().filter(|rule| rule.setting == Setting::Retries);
        let retries: String = retries.map(|rule| rule.text.as_str()).collect();
        [&self.profile, &self.threads.to_string(), &retries].map(digest)
    }

    fn state(&self, setting: Setting, test: &TestName) -> State {
        let mut text = String::new();
        let mut is_private = false;
        for rule in self.settings.iter().filter(|rule| rule.setting == setting) {
            if rule.tests.as_ref().is_none_or(|tests| tests.contains(test)) {
                text += &rule.text;
                text.push('\n');
                is_private |= rule.is_private;
            }
        }
        State::new("", digest(text), is_private, secret::key())
    }
}

impl TestTerms {
    /// The settings that a run of the test has depended on. Retries matter only if it took a second try,
    /// and a test that has passed beside others passes alone.
    pub fn met(&self, was_retried: bool) -> impl Iterator<Item = (Setting, State)> {
        self.settings.iter().copied().filter(move |&(setting, state)| match setting {
            Setting::Running => true,
            Setting::Retries => was_retried,
            Setting::Serial => state == State::Plain(1),
        })
    }
}

impl Always {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Named => "`[passes] always` in covrel.toml names it",
            Self::Distrusted => "the self-check has failed here",
        }
    }
}

impl Vouched {
    pub fn has_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|pattern| text::matches_glob(pattern, name))
    }

    pub fn covers(&self, subject: &Subject) -> bool {
        match subject {
            Subject::File { path, .. } => self.paths.is_match(path),
            _ => subject.variable().is_some_and(|name| self.has_variable(name)),
        }
    }
}
