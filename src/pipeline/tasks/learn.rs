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
use crate::selecting::usage::file::{Usage, UsagePart};
use crate::selecting::usage::learn::{self, Mismatch};
use crate::selecting::usage::recording::{Compiled, Recording};
use crate::selecting::usage::{AppliedUsage, BY_LINE, UsageDrift};
use crate::toolchain::attended::Attended;
use crate::toolchain::output_file;
use crate::{events, limits, text};

/// What to learn from, and where to keep it.
pub struct LearnArgs {
    /// Recordings, and the programs that wrote the profiles among them.
    pub files: Vec<Utf8PathBuf>,
    pub command: Vec<String>,
    pub features: Features,
    /// Either empty, or one weight for each recording and then one for the command.
    pub weights: Vec<f64>,
    /// Whether to keep what `output` holds.
    pub adds: bool,
    pub output: Option<Utf8PathBuf>,
}

/// Learns from the recordings and the command. Returns the usage, and the path to write it to.
pub fn learn(project: &Project, args: LearnArgs) -> Result<(Usage, Utf8PathBuf)> {
    let LearnArgs { files, command, features, weights, adds, output } = args;
    let output = usage::path_or_default(project, output)?;
    let (programs, recordings) = sort(files, &output)?;
    let runs_command = !command.is_empty();
    let sources = if runs_command { recordings.len() + 1 } else { recordings.len() };
    let is_weighted = !weights.is_empty();
    if is_weighted && weights.len() != sources {
        let weights = text::count(weights.len(), "weight");
        let recordings = text::count(sources, "recording");
        return Err(Error::usage(format!("`--weight` gives {weights} for {recordings}"))
            .hint("give one for each recording in turn, and last one for the command"));
    }
    let mut usage =
        if adds && output.exists() { usage::read(&output)? } else { Usage::new(Vec::new()) };

    let code = code(project, runs_command)?;
    let mut weights = weights.into_iter();
    // Reading a program takes far longer than reading a profile, of which a service can leave
    // thousands. So profiles are read together, unless each has its own weight.
    let are_read_together =
        |a: &RecordingFile, b: &RecordingFile| !is_weighted && a.kind.is_some() && a.kind == b.kind;
    for group in recordings.chunk_by(are_read_together) {
        let RecordingFile { path, kind } = &group[0];
        let recording = match kind {
            None => Recording::parse(path, read_start(path, limits::DATA_BYTES + 1)?)?,
            Some(kind) => profiles(group.iter().map(|file| &*file.path), *kind, &programs)?,
        };
        let name = match group.len() - 1 {
            0 => format!("`{path}`"),
            more => format!("`{path}` and {more} more"),
        };
        usage.add(learn_part(&name, &recording, &code, weights.next())?, &code);
    }
    if runs_command {
        let attended =
            Attended { words: &command, features: &features, spares_stdout: output == "-" };
        let Observed { recording, failure } =
            instrumented::observe(project.workspace()?, &attended)?;
        usage.add(learn_part("the run", &recording, &code, weights.next())?, &code);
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

/// Matches one recording with the code, and says how well it fits. Messages call it `name`.
fn learn_part(
    name: &str,
    recording: &Recording,
    code: &Code,
    weight: Option<f64>,
) -> Result<UsagePart> {
    let learn::LearnedPart { mut part, matched, shifted, unclear } =
        learn::learn(recording, code).map_err(|mismatch| refusal(name, mismatch))?;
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
    Ok(part)
}

/// Writes the usage of a command that failed to a file of its own, and returns the error that says
/// so. After a mistyped flag it must not replace `output`, and after an hour of traffic it must not
/// be lost.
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

/// Says how well the usage at `path`, or the default one, fits the code as it is now. Fails if it
/// is stale.
pub fn check(project: &Project, path: Option<Utf8PathBuf>) -> Result<()> {
    let path = usage::path_or_default(project, path)?;
    let drift = AppliedUsage::new(&usage::read(&path)?, &code(project, false)?).drift();
    if drift.is_stale() {
        return Err(Error::new(Exit::TestFailed, format!("the usage `{path}` is stale: {drift}"))
            .hint("learn it again"));
    }
    if drift == UsageDrift::default() {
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
    let used: BTreeSet<_> = usage
        .parts
        .iter()
        .flat_map(UsagePart::functions)
        .filter(|(.., counts)| counts.is_used())
        .map(|(path, key, _)| (path, key))
        .collect();
    let paths: BTreeSet<_> = used.iter().map(|(path, _)| path).collect();
    let files = text::count(paths.len(), "file");
    if used.iter().any(|(_, key)| *key == BY_LINE) {
        format!("the use of {files}, by line for want of their source,")
    } else {
        format!("the use of {} of {files}", text::count(used.len(), "function"))
    }
}

/// A file to learn from.
struct RecordingFile {
    path: Utf8PathBuf,
    /// The kind of profile, if it is one that only its program can explain.
    kind: Option<Compiled>,
}

/// Separates the programs from the recordings.
fn sort(
    files: Vec<Utf8PathBuf>,
    output: &Utf8Path,
) -> Result<(Vec<Utf8PathBuf>, Vec<RecordingFile>)> {
    let mut programs = Vec::new();
    let mut recordings = Vec::new();
    for path in files {
        if path.is_dir() {
            return Err(Error::usage(format!("`{path}` is a directory"))
                .hint(format!("name the recordings in it, as with `{}`", path.join("*"))));
        }
        if let Ok(input) = path.canonicalize()
            && output.canonicalize().is_ok_and(|output| output == input)
        {
            return Err(Error::usage(format!("`{path}` is both a recording and the output"))
                .hint("give `--output` another path; `--add` keeps what was learned before"));
        }
        // A pipe can be read only once.
        let is_pipe = path == "-" || (path.exists() && !path.is_file());
        let kind = if is_pipe { None } else { Compiled::of(&read_start(&path, 8)?) };
        if kind == Some(Compiled::Program) {
            programs.push(path);
        } else {
            recordings.push(RecordingFile { path, kind });
        }
    }
    let first_profile = recordings.iter().find(|file| file.kind.is_some()).map(|file| &file.path);
    match (first_profile, programs.first()) {
        (Some(profile), None) => Err(Error::usage(format!(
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

/// Reads at `most` this many bytes of a file, or of stdin for `-`.
fn read_start(path: &Utf8Path, most: u64) -> Result<Vec<u8>> {
    let input: Box<dyn Read> = match path.as_str() {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(fs_err::File::open(path).map_err(Error::usage)?),
    };
    let mut bytes = Vec::new();
    input.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads LLVM's profiles of one `kind` as one recording.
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

/// The code that recordings are matched with: the workspace's, or else that of the store.
fn code(project: &Project, runs_command: bool) -> Result<Code> {
    if runs_command {
        return Ok(usage::code_now(project.workspace()?));
    }
    if let Some(workspace) = project.find_workspace()? {
        let has_named_store = project.names_store() && project.store()?.path().exists();
        if !has_named_store {
            return Ok(usage::code_now(workspace));
        }
    } else if project.open_store()?.is_none() && !project.names_store() {
        return Err(Error::usage("there is no code to hold the use against")
            .hint("run this in a cargo workspace, or name one with `--manifest-path` or a store with `--store`"));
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
