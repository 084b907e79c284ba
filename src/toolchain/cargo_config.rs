//! The user's cargo settings that we must chain to, because we set the same ones.

use std::ffi::OsString;
use std::process::Command;

use cargo_config2::Config;
use target_spec::{Platform, TargetFeatures, TargetSpec};
use toml::{Table, Value};

use super::process;
use crate::error::{Error, Exit, Result};

pub struct CargoConfig(Config);

impl CargoConfig {
    pub fn load() -> Result<Self> {
        Config::load().map(Self).map_err(broken)
    }

    pub fn rustc_wrapper(&self) -> Option<String> {
        let wrapper = self.0.build.rustc_wrapper.as_ref()?.to_string_lossy();
        (!wrapper.is_empty()).then(|| wrapper.into_owned())
    }

    /// The program and arguments of the target runner; empty if there is none. `settings` are the
    /// values of `--config`.
    pub fn runner<'a>(
        &self,
        triple: &str,
        settings: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<String>> {
        let mut given = settings.filter_map(runner_in);
        if let Some((_, mut words)) =
            given.find(|(spec, _)| platform_is(spec, Some(triple)) == Some(true))
        {
            // nextest starts each test in its package's directory.
            if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
                *program = camino::absolute_utf8(&*program)?.into_string();
            }
            return Ok(words);
        }
        let runner = self.0.runner(triple).map_err(broken)?;
        let words = runner
            .into_iter()
            .flat_map(|runner| std::iter::once(runner.path.into()).chain(runner.args));
        Ok(words.map(|word| word.to_string_lossy().into_owned()).collect())
    }

    pub(super) fn host_rustflags(&self) -> Result<Vec<String>> {
        Ok(self.0.rustflags(self.host_triple()?).map_err(broken)?.unwrap_or_default().flags)
    }

    /// The variables of the `[env]` table that cargo would set.
    pub(super) fn environment(&self) -> Vec<(String, OsString)> {
        let set =
            self.0.env.iter().filter(|(name, set)| set.force || std::env::var_os(name).is_none());
        set.map(|(name, set)| (name.clone(), set.value.clone())).collect()
    }

    pub(super) fn host_triple(&self) -> Result<&str> {
        self.0.host_triple().map_err(broken)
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
            self.0.build.rustflags.iter().flat_map(|flags| &flags.flags).map(String::as_str);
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
        self.0.build.rustc.as_deref().unwrap_or("rustc".as_ref())
    }
}

/// The platform and the command in a `--config` of the form `target.PLATFORM.runner=COMMAND`.
pub(super) fn runner_in(setting: &str) -> Option<(String, Vec<String>)> {
    let table: Table = setting.parse().ok()?;
    let (platform, keys) = table.get("target")?.as_table()?.iter().next()?;
    let words = match keys.get("runner")? {
        Value::String(line) => line.split_whitespace().map(str::to_owned).collect(),
        words => words.clone().try_into().ok()?,
    };
    Some((platform.clone(), words))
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
