//! The user's cargo configuration. We override the rustc wrapper and the target runner, and must call
//! the user's from ours. <https://doc.rust-lang.org/cargo/reference/config.html>

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use camino::{Utf8Path, Utf8PathBuf};
use cargo_config2::Config;
use target_spec::{Platform, TargetFeatures, TargetSpec};
use toml::{Table, Value};

use super::paths::canonical;
use super::process;
use crate::error::{Error, Exit, Result};
use crate::model::{self, Compilation};
use crate::{platform, text};

/// What `rustc -vV` has last printed. [`Config`] would ask cargo too, which takes a tenth of a second.
static VERSION: Mutex<Option<String>> = Mutex::new(None);

/// A table of settings, with the directory that its relative paths start from.
/// <https://doc.rust-lang.org/cargo/reference/config.html#config-relative-paths>
type Layer = (Table, Utf8PathBuf);

pub struct CargoConfig {
    config: Config,
    /// The values of `--config`, the weakest first.
    given: Vec<Layer>,
    /// The files that others `include`, the strongest first. [`Config`] does not follow those.
    included: Vec<Layer>,
    /// See [`Compilation::cfg_coverage`].
    pub cfg_coverage: bool,
}

impl CargoConfig {
    pub fn load() -> Result<Self> {
        let included = included_by(files()).into_iter().filter_map(|file| table_in(&file));
        let config = Config::load().map_err(broken)?;
        let included = included.collect();
        Ok(Self { config, given: Vec::new(), included, cfg_coverage: false })
    }

    /// The configuration that cargo has when it gets the `--config` flags of `compilation`.
    pub fn with(compilation: &Compilation) -> Result<Self> {
        let mut given = Vec::new();
        // Each value is a file or TOML. Cargo itself reports one that is neither.
        // <https://doc.rust-lang.org/cargo/reference/config.html#command-line-overrides>
        for setting in compilation.settings()? {
            let file = canonical(setting.as_ref());
            let files = included_by(vec![file.clone()]).into_iter().rev().chain([file]);
            given.extend(files.filter_map(|file| table_in(&file)));
            if let Ok(table) = setting.parse() {
                given.push((table, canonical(".".as_ref())));
            }
        }
        Ok(Self { given, cfg_coverage: compilation.cfg_coverage, ..Self::load()? })
    }

    fn given_for_build(&self, key: &str) -> Option<(&str, &Utf8Path)> {
        for_build(self.given.iter().rev(), key)
    }

    /// Whether `--config` sets `build.build-dir`, which then beats the environment.
    pub(super) fn flags_name_build_dir(&self) -> bool {
        self.given_for_build("build-dir").is_some()
    }

    /// The user's rustc wrapper. `RUSTC_WRAPPER` beats every setting, and an empty value means none.
    pub fn rustc_wrapper(&self) -> Option<String> {
        let has_variable = std::env::var_os("RUSTC_WRAPPER").is_some();
        let wrapper = if let Some((program, base)) = self.given_for_build("rustc-wrapper")
            && !has_variable
        {
            anchored(program, base)
        } else if let Some(wrapper) = &self.config.build.rustc_wrapper {
            wrapper.to_string_lossy().into_owned()
        } else if has_variable {
            return None;
        } else {
            let (program, base) = for_build(&self.included, "rustc-wrapper")?;
            anchored(program, base)
        };
        (!wrapper.is_empty()).then_some(wrapper)
    }

    /// The program and arguments of the target runner; empty if there is none.
    pub fn runner(&self, triple: &str) -> Result<Vec<String>> {
        let runner_in = |(table, base): &Layer| {
            let applies = |(spec, _): &(&str, _)| platform_is(spec, Some(triple)) == Some(true);
            let (_, mut words) = runners_in(table).find(applies)?;
            words[0] = anchored(words.first()?, base);
            Some(words)
        };
        if let Some(words) = self.given.iter().rev().find_map(runner_in) {
            return Ok(words);
        }
        let Some(runner) = self.config.runner(triple).map_err(broken)? else {
            return Ok(self.included.iter().find_map(runner_in).unwrap_or_default());
        };
        let words = std::iter::once(runner.path.into()).chain(runner.args);
        Ok(words.map(|word| word.to_string_lossy().into_owned()).collect())
    }

    pub(super) fn host_rustflags(&self) -> Result<Vec<String>> {
        Ok(self.config.rustflags(self.host_triple()?).map_err(broken)?.unwrap_or_default().flags)
    }

    /// The variables of the `[env]` table that cargo would set.
    pub(super) fn environment(&self) -> Vec<(String, OsString)> {
        self.config
            .env
            .iter()
            .filter(|(name, entry)| entry.force || std::env::var_os(name).is_none())
            .map(|(name, entry)| (name.clone(), entry.value.clone()))
            .collect()
    }

    /// Cargo's home.
    pub fn home(&self) -> Utf8PathBuf {
        let home = self.config.cargo_home().and_then(Utf8Path::from_path).map(Utf8Path::to_owned);
        home.unwrap_or_else(|| "/.cargo".into())
    }

    /// A digest of the settings that cargo gets from its files and from variables.
    pub fn digest() -> u64 {
        let files = files().into_iter().chain(included_by(files())).map(|file| {
            let bytes = fs_err::read(file).unwrap_or_default();
            // Parsing drops comments and layout.
            match toml::from_slice::<Table>(&bytes) {
                Ok(table) => table.to_string().into_bytes(),
                Err(_) => bytes,
            }
        });
        let all = files.chain(variables().map(String::into_bytes));
        all.fold(0, |sum, bytes| sum.wrapping_add(model::digest(bytes)))
    }

    /// Whether a setting comes from a variable or a flag, or from a file that git does not track.
    pub fn has_private_settings(&self, is_tracked: impl Fn(&Utf8Path) -> bool) -> bool {
        let mut all_files = files().into_iter().chain(included_by(files()));
        variables().next().is_some()
            || !self.given.is_empty()
            || !self.config.env.is_empty()
            || all_files.any(|file| !is_tracked(&file))
    }

    pub(super) fn rustdoc(&self) -> std::path::PathBuf {
        self.config.build.rustdoc.clone().unwrap_or_else(|| "rustdoc".into())
    }

    /// The compiler's minor version, such as 95 for Rust 1.95.
    pub(super) fn rust_minor(&self) -> Option<u32> {
        let known = VERSION.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let version = known.or_else(|| self.version().ok())?;
        let release = version.lines().find_map(|line| line.strip_prefix("release: "))?;
        release.split('.').nth(1)?.parse().ok()
    }

    pub(super) fn host_triple(&self) -> Result<&str> {
        self.config.host_triple().map_err(broken)
    }

    /// Whether a build's code can be compared with another's.
    pub fn can_compare_code(&self) -> bool {
        platform::can_compare_code(self.host_triple().unwrap_or_default())
    }

    /// Runs `rustc -vV`. It ignores the cache, because the toolchain can change while `watch` runs.
    fn version(&self) -> Result<String> {
        let version = self.ask_rustc("-vV")?;
        *VERSION.lock().unwrap_or_else(PoisonError::into_inner) = Some(version.clone());
        Ok(version)
    }

    /// What the compiler prints for one flag, without any wrapper.
    pub(super) fn ask_rustc(&self, flag: &str) -> Result<String> {
        let mut rustc = Command::new(self.rustc());
        let output = process::stdout(rustc.arg(flag), "rustc", Exit::Unfinished)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// A digest of the compiler's version and host, and of the user's rustflags other than lint levels.
    pub fn toolchain(&self) -> Result<String> {
        let version = self.version()?;
        let lines =
            version.lines().filter(|line| line.starts_with("rustc ") || line.starts_with("host"));
        Ok(text::digest(lines.chain(self.rustflags_without_lints()).collect::<Vec<_>>().join(" ")))
    }

    /// Names the compiler, its flags, and the linker and the runner that are configured for it.
    pub fn tools(&self) -> Result<String> {
        let host = self.host_triple()?;
        let linker = self.config.linker(host).map_err(broken)?;
        let linker = linker.map(|file| (platform::file_version(&file), file));
        Ok(format!("{:?}", (self.toolchain()?, linker, self.runner(host)?)))
    }

    /// The user's `build.rustflags` without those that set the levels of lints.
    fn rustflags_without_lints(&self) -> Vec<&str> {
        let mut kept = Vec::new();
        let mut flags =
            self.config.build.rustflags.iter().flat_map(|flags| &flags.flags).map(String::as_str);
        while let Some(flag) = flags.next() {
            match ["-A", "-W", "-D", "-F"].iter().find_map(|lint| flag.strip_prefix(lint)) {
                // The lint's name is the next word.
                Some("") => {
                    flags.next();
                }
                Some(_) => {}
                None => kept.push(flag),
            }
        }
        kept
    }

    /// Whether [`Self::toolchain`] covers flags from a variable, or from a file that git does not track.
    pub fn has_private_flags(&self, is_tracked: impl Fn(&Utf8Path) -> bool) -> bool {
        let variables = ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS"];
        let has_flags = |file: &Utf8Path| {
            table_in(file).is_none_or(|(table, _)| table.to_string().contains("rustflags"))
        };
        if self.rustflags_without_lints().is_empty() {
            return false;
        }
        variables.iter().any(|name| std::env::var_os(name).is_some())
            || files().iter().any(|file| !is_tracked(file) && has_flags(file))
    }

    /// The names in the `[env]` tables. Cargo sets most of them only if the user has not.
    pub fn variable_names(&self) -> BTreeSet<String> {
        let tables = self.given.iter().chain(&self.included);
        let tables = tables.filter_map(|(table, _)| table.get("env")?.as_table());
        self.config.env.keys().chain(tables.flat_map(Table::keys)).cloned().collect()
    }

    /// All that the `[env]` tables say of a variable, as text that changes when any of it does.
    pub fn definition_of(&self, variable: &str) -> String {
        let tables = self.given.iter().chain(&self.included);
        let entries: Vec<_> =
            tables.filter_map(|(table, _)| table.get("env")?.get(variable)).collect();
        let entry = self.config.env.get(variable).map(|entry| (&entry.value, entry.force));
        format!("{entry:?} {entries:?}")
    }

    /// The compiler, without any wrapper.
    pub(super) fn rustc(&self) -> &std::path::Path {
        self.config.build.rustc.as_deref().unwrap_or("rustc".as_ref())
    }
}

/// The environment variables that cargo takes settings from, as `NAME=VALUE`.
fn variables() -> impl Iterator<Item = String> {
    const PREFIXES: [&str; 8] = [
        "CARGO_PROFILE_",
        "CARGO_BUILD_",
        "CARGO_TARGET_",
        "CARGO_ENCODED_",
        "CARGO_INCREMENTAL",
        "RUSTFLAGS",
        "RUSTC",
        "RUSTDOC",
    ];
    std::env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok().filter(|name| name != "CARGO_TARGET_DIR")?;
        let is_setting = PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        is_setting.then(|| format!("{name}={}", value.display()))
    })
}

/// The configuration files that cargo finds by itself, the strongest first.
/// <https://doc.rust-lang.org/cargo/reference/config.html#hierarchical-structure>
fn files() -> Vec<Utf8PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    cargo_config2::Walk::new(&here).filter_map(|file| file.try_into().ok()).collect()
}

/// Reads a configuration file. Its paths start from the directory above `.cargo`.
fn table_in(file: &Utf8Path) -> Option<Layer> {
    let table = text::read(file).ok()?.parse().ok()?;
    let base = file.parent()?.parent()?;
    Some((table, base.to_owned()))
}

/// The files that these include at any depth, the strongest first.
fn included_by(mut pending: Vec<Utf8PathBuf>) -> Vec<Utf8PathBuf> {
    let tops = pending.clone();
    let mut found = Vec::new();
    pending.reverse();
    while let Some(file) = pending.pop() {
        if found.contains(&file) {
            continue;
        }
        let list = table_in(&file).and_then(|(mut table, _)| table.remove("include"));
        let list = list.iter().filter_map(Value::as_array).flatten();
        let paths = list.filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
        pending.extend(paths.map(|path| canonical(&file.with_file_name("").join(path))));
        found.push(file);
    }
    found.retain(|file| !tops.contains(file));
    found
}

/// The first value of `build.KEY` in these tables, with the directory that it is relative to.
fn for_build<'a>(
    tables: impl IntoIterator<Item = &'a Layer>,
    key: &str,
) -> Option<(&'a str, &'a Utf8Path)> {
    let mut tables = tables.into_iter();
    tables.find_map(|(table, base)| Some((table.get("build")?.get(key)?.as_str()?, &**base)))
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

/// Whether `spec`, a triple or a `cfg(…)`, matches `triple` or else the host. `None` if we cannot tell.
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
