//! `learn`.

use std::collections::BTreeSet;
use std::io::Read;
use std::process::ExitStatus;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Exit, Result};
use crate::llvm::{Unreadable, raw_profile};
use crate::measuring::collect::ReaderChoice;
use crate::measuring::learn::{self as instrumented, Observed};
use crate::model::Features;
use crate::pipeline::{Project, load, usage};
use crate::selecting::usage::code::Code;
use crate::selecting::usage::file::{Part, Usage};
use crate::selecting::usage::learn::{self, Learned, Mismatch};
use crate::selecting::usage::recording::{Compiled, Recording};
use crate::selecting::usage::{Applied, BY_LINE, Drift};
use crate::toolchain::attended::Attended;
use crate::toolchain::output_file;
use crate::{events, limits, text};

/// What to learn from, and where to keep it.
pub struct Learning {
    /// Recordings, and the programs that wrote the profiles among them.
    pub files: Vec<Utf8PathBuf>,
    pub command: Vec<String>,
    pub features: Features,
    /// None, or one for each recording and then the command.
    pub weights: Vec<f64>,
    /// Whether to keep what `output` holds.
    pub adds: bool,
    pub output: Option<Utf8PathBuf>,
}

/// Returns the usage, and the path that it is for.
pub fn learn(project: &Project, learning: Learning) -> Result<(Usage, Utf8PathBuf)> {
    let Learning { files, command, features, weights, adds, output } = learning;
    let output = output.map_or_else(|| usage::usual_path(project), Ok)?;
    let (programs, recordings) = sort(files, &output)?;
    let count = recordings.len() + usize::from(!command.is_empty());
    if !weights.is_empty() && weights.len() != count {
        let weights = text::count(weights.len(), "weight");
        let recordings = text::count(count, "recording");
        return Err(Error::usage(format!("`--weight` gives {weights} for {recordings}"))
            .hint("give one for each recording in turn, and last one for the command"));
    }
    let mut usage = match adds && output.exists() {
        true => usage::read(&output)?,
        false => Usage::new(Vec::new()),
    };

    let code = code(project, !command.is_empty())?;
    let mut weights = weights.into_iter();
    let mut take = |name: &str, recording: Recording, weight| {
        let Learned { mut part, matched, shifted, unclear } =
            learn::learn(&recording, &code).map_err(|mismatch| refusal(name, mismatch))?;
        events::conclude("Matched", format!("{name}: {matched}"));
        if !shifted.is_empty() {
            events::warn(format!(
                "{name} is of another version of these files, so counts within their functions \
                 may be out of place:{}",
                text::some_of(shifted)
            ));
        }
        if !unclear.is_empty() {
            events::warn(format!(
                "in {name}, no function could be told for these frames; record this version of the \
                 code, built with `debug = \"limited\"`, which names inlined functions in full:{}",
                text::some_of(unclear)
            ));
        }
        part.weight = weight;
        usage.add(part, &code);
        Ok::<_, Error>(())
    };
    // Reading a program takes far longer than a profile, of which a service can leave thousands.
    let is_unweighted = weights.len() == 0;
    for alike in recordings.chunk_by(|a, b| is_unweighted && a.1.is_some() && a.1 == b.1) {
        let (path, kind) = &alike[0];
        let recording = match kind {
            None => Recording::parse(path, bytes(path, limits::DATA_BYTES + 1)?)?,
            Some(kind) => profiles(alike.iter().map(|(path, _)| &**path), *kind, &programs)?,
        };
        let more = (alike.len() > 1).then(|| format!(" and {} more", alike.len() - 1));
        take(&format!("`{path}`{}", more.unwrap_or_default()), recording, weights.next())?;
    }
    if !command.is_empty() {
        let attended =
            Attended { words: &command, features: &features, spares_stdout: output == "-" };
        let Observed { recording, failure } =
            instrumented::observe(project.workspace()?, &attended)?;
        take("the run", recording, weights.next())?;
        if let Some(status) = failure {
            let holds_usage = output != "-"
                && output.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
            if holds_usage {
                return Err(set_aside(project, &usage, &output, status)?);
            }
            events::warn(format!("the command failed ({status}); what it ran until then counts"));
        }
    }
    Ok((usage, output))
}

/// Keeps the usage of a command that failed away from `output`, and returns the error that says so.
/// It may be that of a mistyped flag, or of a server that crashed after an hour of traffic.
fn set_aside(
    project: &Project,
    usage: &Usage,
    output: &Utf8Path,
    status: ExitStatus,
) -> Result<Error> {
    let aside = project.workspace()?.own_dir().join("failed-usage.json");
    output_file::replace(&aside, |out| text::write_json(out, usage))?;
    let copy = shell_words::join(["cp", aside.as_str(), output.as_str()]);
    Ok(Error::unfinished(format!("the command failed ({status}), so `{output}` stays as it was"))
        .hint(format!("mend the command, or take what it ran until then with `{copy}`")))
}

/// How well the usage at `path`, or the usual one, fits the code as it is now. Fails if it is stale.
pub fn check(project: &Project, path: Option<Utf8PathBuf>) -> Result<()> {
    let path = path.map_or_else(|| usage::usual_path(project), Ok)?;
    let drift = Applied::new(&usage::read(&path)?, &code(project, false)?).drift();
    if drift.is_stale() {
        return Err(Error::new(Exit::TestFailed, format!("the usage `{path}` is stale: {drift}"))
            .hint("learn it again"));
    } else if drift == Drift::default() {
        return Err(Error::usage(format!(
            "the usage `{path}` is by line, so no edit can be traced"
        ))
        .hint("learn it again in the workspace"));
    }
    events::conclude("Checked", format!("{path}: {drift}"));
    Ok(())
}

/// What a usage holds, in a few words.
pub fn summary(usage: &Usage) -> String {
    let functions = usage.parts.iter().flat_map(Part::functions);
    let used = functions.filter(|(.., counts)| counts.is_used()).map(|(path, key, _)| (path, key));
    let used = BTreeSet::from_iter(used);
    let files =
        text::count(used.iter().map(|(path, _)| path).collect::<BTreeSet<_>>().len(), "file");
    match used.iter().any(|(_, key)| *key == BY_LINE) {
        true => format!("the use of {files}, by line for want of their source,"),
        false => format!("the use of {} of {files}", text::count(used.len(), "function")),
    }
}

/// A file to learn from, and its kind if it needs a program.
type Given = (Utf8PathBuf, Option<Compiled>);

/// Tells the programs from the recordings.
fn sort(files: Vec<Utf8PathBuf>, output: &Utf8Path) -> Result<(Vec<Utf8PathBuf>, Vec<Given>)> {
    let mut programs = Vec::new();
    let mut recordings = Vec::new();
    for path in files {
        if path.is_dir() {
            return Err(Error::usage(format!("`{path}` is a directory"))
                .hint(format!("name the recordings in it, as with `{}`", path.join("*"))));
        }
        if path
            .canonicalize()
            .is_ok_and(|input| output.canonicalize().is_ok_and(|out| out == input))
        {
            return Err(Error::usage(format!("`{path}` is both a recording and the output"))
                .hint("give `--output` another path; `--add` keeps what was learned before"));
        }
        // A pipe can be read only once.
        let is_pipe = path == "-" || path.exists() && !path.is_file();
        match if is_pipe { None } else { Compiled::of(&bytes(&path, 8)?) } {
            Some(Compiled::Program) => programs.push(path),
            kind => recordings.push((path, kind)),
        }
    }
    match (recordings.iter().find(|(_, kind)| kind.is_some()), programs.first()) {
        (Some((profile, _)), None) => Err(Error::usage(format!(
            "`{profile}` cannot be read without the program that wrote it"
        ))
        .hint(format!("name that too, as in `cargo covrel learn {profile} path/to/program`"))),
        (None, Some(program)) => Err(Error::usage(format!(
            "`{program}` is a program, and none of its profiles is given"
        ))
        .hint(
            "name its .profraw or .profdata too, or run it with `cargo covrel learn -- PROGRAM`",
        )),
        _ => Ok((programs, recordings)),
    }
}

/// The start of a file, or of stdin for `-`.
fn bytes(path: &Utf8Path, most: u64) -> Result<Vec<u8>> {
    let input: Box<dyn Read> = match path.as_str() {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(fs_err::File::open(path).map_err(Error::usage)?),
    };
    let mut bytes = Vec::new();
    input.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn profiles<'a>(
    paths: impl Iterator<Item = &'a Utf8Path>,
    kind: Compiled,
    programs: &[Utf8PathBuf],
) -> Result<Recording> {
    let mut profiles = Vec::new();
    for path in paths {
        if kind == Compiled::RawProfile
            && let Err(Unreadable::Damaged(problem)) =
                raw_profile::read(&fs_err::read(path)?, |_, _| ())
        {
            return Err(Error::usage(format!("cannot read the profile `{path}`: {problem}"))
                .hint("leave it out; a program that is killed as it writes one leaves it so"));
        }
        profiles.push(path.into());
    }
    let scratch = tempfile::tempdir()?;
    let scratch = <&Utf8Path>::try_from(scratch.path()).map_err(Error::unfinished)?;
    let choice =
        if kind == Compiled::RawProfile { ReaderChoice::Auto } else { ReaderChoice::LlvmCov };
    instrumented::read(&profiles, programs.to_vec(), choice, scratch).map(Recording::Counted)
}

/// The workspace's code, or else that of the store.
fn code(project: &Project, runs_command: bool) -> Result<Code> {
    if runs_command {
        return Ok(usage::code_now(project.workspace()?));
    }
    match project.find_workspace()? {
        Some(workspace) if !project.names_store() => return Ok(usage::code_now(workspace)),
        Some(workspace) if !project.store()?.path().exists() => {
            return Ok(usage::code_now(workspace));
        }
        None if project.open_store()?.is_none() && !project.names_store() => {
            return Err(Error::usage("there is no code to hold the use against")
                .hint("run this in a cargo workspace, or name one with `--manifest-path` or a store with `--store`"));
        }
        _ => {}
    }
    let stored = load::latest(project, None)?;
    match usage::own_workspace(project, &stored)? {
        Some(workspace) => Ok(usage::code_now(workspace)),
        None => usage::code_of(&stored.texts()?, &stored),
    }
}

fn refusal(name: &str, mismatch: Mismatch) -> Error {
    match mismatch {
        Mismatch::Foreign(names) if names.is_empty() => Error::usage(format!(
            "{name} names no file and no function"
        ))
        .hint("build the program with `-C instrument-coverage`, or with symbols for a profiler"),
        Mismatch::Foreign(names) => Error::usage(format!(
            "{name} matches nothing in this code; it has:{}",
            text::some_of(names)
        ))
        .hint("check that it is of this workspace's code, and that the program was not stripped"),
        Mismatch::Unclear(names) => Error::usage(format!(
            "in {name}, no function of this code can be told from its namesakes, or it is gone:{}",
            text::some_of(names)
        ))
        .hint("record this version of the code, built with `debug = \"limited\"`"),
        Mismatch::NothingRan => Error::usage(format!("in {name}, none of this code ran"))
            .hint("record a run that uses it; a profile needs the very build that wrote it"),
    }
}
