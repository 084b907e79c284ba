//! The user's cargo settings that we must chain to, because we set the same ones.

use std::ffi::OsString;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_config2::Config;
use target_spec::{Platform, TargetFeatures, TargetSpec};
use toml::{Table, Value};

use super::process;
use super::workspace::canonical;
use crate::error::{Error, Exit, Result};
use crate::model::Request;
use crate::text;

pub struct CargoConfig {
    config: Config,
    /// The values of `--config`, each with the directory that its paths start from.
    given: Vec<(Table, Utf8PathBuf)>,
}

impl CargoConfig {
    pub fn load() -> Result<Self> {
        Ok(Self { config: Config::load().map_err(broken)?, given: Vec::new() })
    }

    /// For a cargo command that gets the request's flags.
    pub fn for_request(request: &Request) -> Result<Self> {
        // Cargo itself reports a value that is neither a file nor TOML.
        let given = request.cargo_settings().filter_map(|setting| {
            let file = canonical(setting.as_ref());
            match text::read(&file) {
                Ok(text) => Some((text.parse().ok()?, file.parent()?.parent()?.to_owned())),
                Err(_) => Some((setting.parse().ok()?, canonical(".".as_ref()))),
            }
        });
        Ok(Self { given: given.collect(), ..Self::load()? })
    }

    fn given_for_build(&self, key: &str) -> Option<(&str, &Utf8Path)> {
        let mut latest_first = self.given.iter().rev();
        latest_first
            .find_map(|(table, base)| Some((table.get("build")?.get(key)?.as_str()?, &**base)))
    }

    /// Whether `--config` sets `build.build-dir`, which then beats the environment.
    pub(super) fn flags_name_build_dir(&self) -> bool {
        self.given_for_build("build-dir").is_some()
    }

    pub fn rustc_wrapper(&self) -> Option<String> {
        let given = self.given_for_build("rustc-wrapper");
        let wrapper = match given.filter(|_| std::env::var_os("RUSTC_WRAPPER").is_none()) {
            Some((program, base)) => anchored(program, base),
            None => self.config.build.rustc_wrapper.as_ref()?.to_string_lossy().into_owned(),
        };
        (!wrapper.is_empty()).then_some(wrapper)
    }

    /// The program and arguments of the target runner; empty if there is none.
    pub fn runner(&self, triple: &str) -> Result<Vec<String>> {
        let given = self.given.iter().find_map(|(table, base)| {
            let applies = |(spec, _): &(&str, _)| platform_is(spec, Some(triple)) == Some(true);
            let (_, mut words) = runners_in(table).find(applies)?;
            words[0] = anchored(words.first()?, base);
            Some(words)
        });
        if let Some(words) = given {
            return Ok(words);
        }
        let runner = self.config.runner(triple).map_err(broken)?;
        let words = runner
            .into_iter()
            .flat_map(|runner| std::iter::once(runner.path.into()).chain(runner.args));
        Ok(words.map(|word| word.to_string_lossy().into_owned()).collect())
    }

    pub(super) fn host_rustflags(&self) -> Result<Vec<String>> {
        Ok(self.config.rustflags(self.host_triple()?).map_err(broken)?.unwrap_or_default().flags)
    }

    /// The variables of the `[env]` table that cargo would set.
    pub(super) fn environment(&self) -> Vec<(String, OsString)> {
        let set = self
            .config
            .env
            .iter()
            .filter(|(name, set)| set.force || std::env::var_os(name).is_none());
        set.map(|(name, set)| (name.clone(), set.value.clone())).collect()
    }

    pub(super) fn host_triple(&self) -> Result<&str> {
        self.config.host_triple().map_err(broken)
    }

    /// What the compiler prints for one flag, without any wrapper.
    pub(super) fn ask_rustc(&self, flag: &str) -> Result<String> {
        let mut rustc = Command::new(self.rustc());
        let output = process::stdout(rustc.arg(flag), "rustc", Exit::Unfinished)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// The compiler's version and host, and those of the user's flags for it that are not lints.
    pub fn toolchain(&self) -> Result<String> {
        let version = self.ask_rustc("-vV")?;
        let mut words: Vec<_> = version
            .lines()
            .filter(|line| line.starts_with("rustc ") || line.starts_with("host"))
            .collect();
        let mut flags =
            self.config.build.rustflags.iter().flat_map(|flags| &flags.flags).map(String::as_str);
        while let Some(flag) = flags.next() {
            match ["-A", "-W", "-D", "-F"].iter().find_map(|lint| flag.strip_prefix(lint)) {
                Some("") => _ = flags.next(),
                Some(_) => {}
                None => words.push(flag),
            }
        }
        Ok(words.join(" "))
    }

    /// The compiler, without any wrapper.
    pub(super) fn rustc(&self) -> &std::path::Path {
        self.config.build.rustc.as_deref().unwrap_or("rustc".as_ref())
    }
}

/// Whether a value of `--config` has the form `target.PLATFORM.runner=COMMAND`.
pub(super) fn sets_runner(setting: &str) -> bool {
    setting.parse().is_ok_and(|table| runners_in(&table).next().is_some())
}

/// Each platform that has a runner, with the runner's words.
fn runners_in(table: &Table) -> impl Iterator<Item = (&str, Vec<String>)> {
    let platforms = table.get("target").and_then(Value::as_table).into_iter().flatten();
    platforms.filter_map(|(platform, keys)| {
        let words = match keys.get("runner")? {
            Value::String(line) => line.split_whitespace().map(str::to_owned).collect(),
            words => words.clone().try_into().ok()?,
        };
        Some((platform.as_str(), words))
    })
}

/// A program's bare name is looked for on PATH; any other path starts at `base`.
fn anchored(program: &str, base: &Utf8Path) -> String {
    if program.contains('/') { base.join(program).into_string() } else { program.to_owned() }
}

/// Whether a triple or a `cfg(…)` describes `triple`, or else the host, if that can be decided.
pub(super) fn platform_is(spec: &str, triple: Option<&str>) -> Option<bool> {
    let platform = match triple {
        Some(triple) => Platform::new(triple.to_owned(), TargetFeatures::Unknown),
        None => Platform::build_target(),
    };
    TargetSpec::new(spec.to_owned()).ok()?.eval(&platform.ok()?)
}

fn broken(error: cargo_config2::Error) -> Error {
    Error::usage(format!("cannot read cargo's configuration: {error}"))
        .hint("`cargo check` shows what is wrong")
}
