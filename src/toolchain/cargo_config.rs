//! The user's cargo settings that we must chain to, because we set the same ones.

use std::process::Command;

use cargo_config2::Config;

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

    /// The program and arguments of the target runner; empty if there is none.
    pub fn runner(&self, triple: &str) -> Result<Vec<String>> {
        let runner = self.0.runner(triple).map_err(broken)?;
        let words = runner
            .into_iter()
            .flat_map(|runner| std::iter::once(runner.path.into()).chain(runner.args));
        Ok(words.map(|word| word.to_string_lossy().into_owned()).collect())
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

fn broken(error: cargo_config2::Error) -> Error {
    Error::usage(format!("cannot read cargo's configuration: {error}"))
        .hint("`cargo check` shows what is wrong")
}
