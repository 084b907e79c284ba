//! Standing in for rustdoc, and for the tool by which rustdoc runs each program.
//!
//! Rustdoc does not tell that tool which doctest a program belongs to. So we have rustdoc run them one at a
//! time, and read the name from the last line of its log. To compile in parallel all the same, we start
//! several rustdocs, and divide the doctests by the last digit of their line number.
//! <https://doc.rust-lang.org/rustdoc/command-line-arguments.html>, at `--test-runtool`.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::log::{self, Case, Ending};
use super::records::{
    COMPILED, CompiledDoctests, KEEPER, ORDERS, Reads, RustdocOrders, Script, executable,
    script_of, stem,
};
use crate::error::{Error, Exit, Result};
use crate::model::digest;
use crate::platform::{self, Call, Interest, Source, Use};
use crate::toolchain::linker::{self, Linking};
use crate::toolchain::probe::Host;
use crate::toolchain::side_file;
use crate::toolchain::{process, secret};

/// The keeper is the tool to which rustdoc hands each program. These variables give it the path of its
/// rustdoc's log, and the name of the merged program that has called it.
const LOG: &str = "COVREL_DOCTEST_LOG";
const MERGED: &str = "COVREL_DOCTEST_MERGED";
/// Since edition 2024, rustdoc merges most doctests into one program. That starts each doctest by running
/// the program that this variable names, with further variables that start with [`RUSTDOCS_VARIABLES`].
/// <https://doc.rust-lang.org/edition-guide/rust-2024/rustdoc-doctests.html>
const BIN_PATH: &str = "RUSTDOC_DOCTEST_BIN_PATH";
const RUSTDOCS_VARIABLES: &str = "RUSTDOC_DOCTEST_";
/// Prefixes of the variables that differ in each call, but do not affect what rustdoc compiles.
const INCIDENTAL: [&str; 5] =
    ["COVREL_", "LLVM_PROFILE_FILE", "CARGO_MAKEFLAGS", "RUSTDOC", "CARGO_TERM"];

/// Acts as rustdoc: compiles a library's doctests, unless those from the last call are up to date.
pub fn main(own_path: &Path, args: &[OsString]) -> Result<Exit> {
    let orders: RustdocOrders = serde_json::from_str(&env::var(ORDERS).unwrap_or_default())
        .map_err(|_| Error::usage("this program is not for direct use"))?;
    if !args.iter().any(|word| word == "--test") {
        let mut rustdoc = Command::new(&orders.rustdoc);
        rustdoc.args(args);
        return process::replace_with(rustdoc);
    }
    let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
    let Some(directory) = orders.directories.get(&package) else { return Ok(Exit::Success) };
    let is_incidental =
        |name: &OsString| INCIDENTAL.iter().any(|start| name.to_string_lossy().starts_with(start));
    let variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| !is_incidental(name)).collect();
    let call = digest(format!("{:?}", (&orders.rustdoc, &orders.flags, args, variables)));
    let call = secret::key().seal("a call of rustdoc", call);
    let is_fresh =
        side_file::load::<CompiledDoctests>(&directory.join(COMPILED)).is_some_and(|last| {
            let is_same = |(path, last_stamp): (&PathBuf, &u64)| stamp(path) == *last_stamp;
            let Reads { stamps, is_partial } = &last.read;
            last.call == call && !is_partial && !stamps.is_empty() && stamps.iter().all(is_same)
        });
    if !is_fresh {
        let _ = fs_err::remove_dir_all(directory);
        fs_err::create_dir_all(directory)?;
        let keeper = own_path.with_file_name(executable(KEEPER));
        let (logs, read) = run_all(&orders, &keeper, args, directory)?;
        let compiled = CompiledDoctests { call, read, ..settle(directory, &logs)? };
        side_file::save(&directory.join(COMPILED), &compiled)?;
    }
    Ok(Exit::Success)
}

fn stamp(path: &Path) -> u64 {
    let stamp = path.metadata().ok().map(|file| platform::file_stamp(&file));
    digest(format!("{stamp:?}"))
}

/// Runs the rustdocs. Returns their logs, and what they have read.
fn run_all(
    orders: &RustdocOrders,
    keeper: &Path,
    args: &[OsString],
    directory: &Path,
) -> Result<(Vec<String>, Reads)> {
    // With merged doctests, every rustdoc would compile the whole merged program, so we start only one.
    let is_merged = args.iter().any(|word| word == "--edition=2024");
    let shares = if is_merged { 1 } else { orders.jobs.clamp(1, 10) };
    let temporary = directory.join("tmp");
    fs_err::create_dir(&temporary)?;
    // Missing files and listed folders count only in the source, as each build changes the target directory.
    let counts = |path: &Path, how| match path.metadata() {
        _ if path.starts_with(directory) || path.starts_with("/proc") => false,
        Ok(file) if file.is_file() => how == Use::Read,
        found => orders.is_source(path) && (found.is_err() || how == Use::Read),
    };
    let run = |share: usize| -> Result<_> {
        let path = directory.join(format!("{share}.log"));
        let mut command = Command::new(&orders.rustdoc);
        command.args(without_runner(args)).args(&orders.flags).arg("--test-runtool").arg(keeper);
        command.args(["-Cstrip=debuginfo", "--test-args=--test-threads=1 --color=never"]);
        if shares > 1 {
            // Each doctest's name ends in `(line N)`, so the filter `3)` picks the lines that end in 3.
            let digits = (share..10).step_by(shares);
            command.args(digits.map(|digit| format!("--test-args={digit})")));
        }
        command.env(LOG, &path).env("TMPDIR", &temporary).env_remove("RUST_TEST_NOCAPTURE");
        command.stdin(Stdio::null()).stdout(fs_err::File::create(&path)?.into_file());
        if let Some(linking) = &orders.linking {
            let rustc = orders.rustdoc.with_file_name(executable("rustc")).into_os_string();
            let linking = Linking { uncached_dir: Some(temporary.clone()), ..linking.clone() };
            linking.intercept(&mut command, &[&[rustc], args].concat(), Host::Program, None)?;
        }
        let mut read = BTreeMap::new();
        let mut is_partial = false;
        platform::observe_one(&mut command, Interest::Files, |call| {
            is_partial |= matches!(call, Call::Hidden(_));
            // A macro's probe reports only some of the reads, so we go by the kernel's watcher alone.
            if let Call::Names { path, how, source: Source::Watcher, .. } = call
                && !how.can_change()
                && !read.contains_key(&path)
                && counts(&path, how)
            {
                let stamp = stamp(&path);
                read.insert(path, stamp);
            }
        })?;
        Ok((fs_err::read_to_string(path)?, Reads { stamps: read, is_partial }))
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..shares).map(|share| scope.spawn(move || run(share))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    fs_err::remove_dir_all(temporary)?;

    let mut logs = Vec::new();
    let mut all_read = Reads::default();
    for result in results {
        let (log, read) = result?;
        logs.push(log);
        all_read.stamps.extend(read.stamps);
        all_read.is_partial |= read.is_partial;
    }
    Ok((logs, all_read))
}

/// Drops the user's target runner from rustdoc's arguments. nextest applies it to the stand-in instead.
fn without_runner(args: &[OsString]) -> impl Iterator<Item = &OsString> {
    let is_flag = |at: usize| args[at] == "--test-runtool" || args[at] == "--test-runtool-arg";
    let is_kept = move |&at: &usize| !is_flag(at) && !at.checked_sub(1).is_some_and(is_flag);
    (0..args.len()).filter(is_kept).map(|at| &args[at])
}

/// The name under which the keeper leaves a doctest.
fn draft(case: Case<'_>) -> String {
    format!("{case:?}")
}

/// Moves what the keeper has left from its draft names to names without line numbers, which survive an
/// edit further up in the file.
fn settle(directory: &Path, logs: &[String]) -> Result<CompiledDoctests> {
    let mut endings = BTreeMap::new();
    for log in logs {
        let Some(endings_in_log) = log::endings(log) else {
            let message = format!("rustdoc did not get through the doctests:\n{log}");
            return Err(Error::new(Exit::BuildFailed, message));
        };
        endings.extend(endings_in_log);
    }
    let mut labels = BTreeMap::new();
    let mut programs = BTreeSet::new();
    for (name, case) in log::names(endings.keys().copied()) {
        let kept_script = side_file::load(&script_of(directory, &draft(case)));
        let script = match (kept_script, &endings[&case]) {
            (_, Ending::Ignored) => continue,
            (Some(Script::Start { mut program, variables, .. }), ending) => {
                if program == executable(&stem(&draft(case))) {
                    let draft_path = directory.join(&program);
                    program = executable(&stem(&name));
                    linker::rename(&draft_path, &directory.join(&program))?;
                }
                programs.insert(program.clone());
                // The keeper always succeeds, so rustdoc reports a failure only for a `should_panic` doctest.
                Script::Start { program, variables, must_fail: *ending != Ending::Passed }
            }
            (_, Ending::Passed) => Script::Pass,
            (_, Ending::Failed(complaint)) => Script::Fail((*complaint).to_owned()),
        };
        side_file::save(&script_of(directory, &name), &script)?;
        labels.insert(name, case.label.to_owned());
    }
    Ok(CompiledDoctests {
        labels,
        programs: programs.into_iter().collect(),
        ..CompiledDoctests::default()
    })
}

/// Acts as the keeper: saves the program that rustdoc asks us to run, and does not run it.
pub fn keep(own_path: &Path, args: &[OsString]) -> Result<Exit> {
    let path = PathBuf::from(env::var_os(LOG).unwrap_or_default());
    let log = fs_err::read_to_string(&path)?;
    let directory = path.with_file_name("");
    let Some(case) = log::running(&log) else {
        // No doctest is running, so this is the merged program. Its harness calls us again for each doctest.
        let share = path.file_stem().unwrap_or_default().display();
        let harnesses_so_far = log.matches("\nrunning ").count();
        let name = executable(&format!("merged-{share}-{harnesses_so_far}"));
        let merged = process::command(args)?;
        linker::rename(merged.get_program().as_ref(), &directory.join(&name))?;
        let mut harness = Command::new(directory.join(&name));
        harness.args(&args[1..]).env(BIN_PATH, own_path).env(MERGED, name);
        return process::replace_with(harness);
    };
    let program = env::var(MERGED).unwrap_or_else(|_| executable(&stem(&draft(case))));
    if let Some(built) = args.first() {
        linker::rename(built.as_ref(), &directory.join(&program))?;
    }
    let variables = env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok()?;
        if !name.starts_with(RUSTDOCS_VARIABLES) || name == BIN_PATH {
            return None;
        }
        Some((name, value.into_string().ok()?))
    });
    let script = Script::Start { program, variables: variables.collect(), must_fail: false };
    side_file::save(&script_of(&directory, &draft(case)), &script)?;
    Ok(Exit::Success)
}
