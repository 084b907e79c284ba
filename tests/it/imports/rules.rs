//! What a module may import and do.

use crate::imports::cycles::Siblings;
use crate::imports::tree::{Mention, Role, Segments, Target, Tree};

/// A module may import those of later rows. Only those of the last may import each other.
const LAYERS: [&[&str]; 10] = [
    &["commands"],
    &["pipeline"],
    &["measuring"],
    &["selecting", "probing"],
    &["store"],
    &["passes"],
    &["toolchain"],
    &["llvm", "platform"],
    &["config"],
    &["model", "error", "events", "text", "limits"],
];

/// All of `measuring` that may import `probing`.
const PROBES: &str = "measuring::scope::operations";

const PRINTERS: [&str; 2] = ["commands::reporter", "commands::output"];
const PRINTING_MACROS: [&str; 5] = ["print", "println", "eprint", "eprintln", "dbg"];
const STREAMS: [&str; 3] = ["std::io::stdout", "std::io::stderr", "anstream"];
/// Where a stream or its crate is named to no user: the module, if only one may, and the path.
const SILENT: [(&str, &str); 6] = [
    // Strips colours from a string.
    ("", "anstream::adapter"),
    // Applies `--color`.
    ("commands", "anstream::ColorChoice"),
    // Hands the stream to a child.
    ("toolchain::process", "std::io::stderr"),
    // It stands in for the test, whose output nextest shows.
    ("platform::shim", "std::io::stderr"),
    // It lists tests for nextest.
    ("toolchain::doctests::stand_in", "std::io::stdout"),
    // Its output is a pipe to the process that started it.
    ("platform::watchdog", "std::io::stdout"),
];

const PLATFORM_CONDITIONS: [&str; 4] = ["unix", "windows", "target_os", "target_family"];

/// Each as a message that starts with its place.
pub fn violations(tree: &Tree) -> Vec<String> {
    let (mut found, mut siblings) = (Vec::new(), Siblings::default());
    for (name, module) in &tree.modules {
        if let [top] = &name[..]
            && layer(top).is_none()
        {
            found.push(format!("`{top}` has no layer: add it to `LAYERS` in {}", file!()));
        }
        for mention in &module.mentions {
            for target in tree.resolve(name, &mention.path) {
                let fault = match target {
                    Target::Ours(to, rest) => {
                        siblings.add(name, &to, &mention.site);
                        direction(name, &to).or_else(|| glob(&rest))
                    }
                    Target::Foreign(path) => {
                        clap(tree, name, &path).or_else(|| printing(name, mention, &path))
                    }
                };
                found.extend(fault.map(|fault| format!("{}: {fault}", mention.site)));
            }
        }
        for (word, site) in &module.conditions {
            if PLATFORM_CONDITIONS.contains(&word.as_str()) && !is_within(name, "platform") {
                found.push(format!("{site}: only `platform` may have a `cfg` for `{word}`"));
            }
        }
    }
    found.dedup();
    found.extend(siblings.cycles());
    found
}

fn layer(top: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&top))
}

fn is_within(path: &[String], prefix: &str) -> bool {
    path.starts_with(&Vec::from_iter(prefix.split_terminator("::").map(str::to_owned)))
}

fn direction(module: &[String], imported: &[String]) -> Option<String> {
    let (from, to) = (module.first()?, imported.first()?);
    if from == "measuring" && to == "probing" && !is_within(module, PROBES) {
        return Some(format!("in `measuring`, only `{PROBES}` may import `probing`"));
    }
    let (upper, lower) = (layer(from)?, layer(to)?);
    let is_allowed = from == to || upper < lower || lower == LAYERS.len() - 1;
    (!is_allowed).then(|| format!("`{from}` may not import `{to}`"))
}

/// Names that come in by a glob cannot be traced, so a cycle could hide behind one.
fn glob(rest: &[String]) -> Option<String> {
    (rest == ["*"]).then(|| "name what is imported from a module of ours, without `*`".to_owned())
}

fn clap(tree: &Tree, module: &Segments, path: &[String]) -> Option<String> {
    let is_clap = path[0] == "clap" || path[0].starts_with("clap_");
    if !is_clap || module.is_empty() || is_within(module, "commands") {
        return None;
    }
    let is_value_enum = |path: &[String]| path == ["clap", "ValueEnum"];
    let derives_it = tree.modules[module]
        .mentions
        .iter()
        .filter(|mention| mention.role == Role::Derive)
        .flat_map(|mention| tree.resolve(module, &mention.path))
        .any(|target| matches!(target, Target::Foreign(path) if is_value_enum(&path)));
    let is_allowed = is_value_enum(path) && derives_it;
    (!is_allowed).then(|| format!("only `commands` may name `{}`", path.join("::")))
}

fn printing(module: &[String], mention: &Mention, path: &[String]) -> Option<String> {
    let prints = STREAMS.iter().any(|stream| is_within(path, stream))
        || mention.role == Role::Macro && PRINTING_MACROS.contains(&path.last()?.as_str());
    let is_allowed = PRINTERS.iter().any(|printer| is_within(module, printer))
        || SILENT.iter().any(|(home, name)| is_within(module, home) && is_within(path, name));
    (prints && !is_allowed).then(|| format!("`{}` prints: emit an event", path.join("::")))
}
