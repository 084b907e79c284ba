//! The user's cargo settings that we must chain to, because we set the same ones.

use cargo_config2::Config;

use crate::error::{Error, Result};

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

    /// The compiler, without any wrapper.
    pub(super) fn rustc(&self) -> &std::path::Path {
        self.0.build.rustc.as_deref().unwrap_or("rustc".as_ref())
    }
}

fn broken(error: cargo_config2::Error) -> Error {
    Error::usage(format!("cannot read cargo's configuration: {error}"))
        .hint("`cargo check` shows what is wrong")
}
