//! What the change of one file means, by the kind of file that it is.

use camino::Utf8Path;
use globset::GlobSet;

use super::code::{Code, beside};
use super::layout::Member;
use super::spread::{Edit, Seed};
use crate::model::{Place, Source, Span, Suite, TestId};
use crate::syntax::{self, Difference, Unit};
use crate::text;

/// One `[[inputs]]` entry of covrel.toml: the tests that read some files as they run.
pub struct InputRule {
    pub paths: GlobSet,
    pub tests: Vec<TestId>,
}

#[derive(Default)]
pub struct Effect {
    /// Completes a sentence that starts with the file's path.
    pub why: String,
    pub seeds: Vec<Seed>,
    pub lines: Vec<Place>,
    pub tests: Vec<TestId>,
    /// Every test that uses one of these is affected.
    pub packages: Vec<String>,
    /// Every test is.
    pub is_total: bool,
}

impl Effect {
    fn nothing(why: &str) -> Self {
        Self { why: why.to_owned(), ..Self::default() }
    }

    pub fn everything(why: &str) -> Self {
        Self { is_total: true, ..Self::nothing(why) }
    }

    /// Takes the users of the file's package, or every test if it is in none.
    fn doubt(owner: Option<&Member>, why: &str) -> Self {
        owner.map_or_else(
            || Self::everything(why),
            |owner| Self { packages: vec![owner.name.clone()], ..Self::nothing(why) },
        )
    }

    pub fn matters(&self) -> bool {
        self.is_total
            || !self.seeds.is_empty()
            || !self.tests.is_empty()
            || !self.packages.is_empty()
    }
}

/// Names in the code of tests that depend on source without its counters showing it: they compile
/// it themselves, or start it with the environment cleared.
const BLIND_SPOTS: [&str; 6] =
    ["env_clear", "trybuild", "compiletest_rs", "ui_test", "macrotest", "escargot"];

/// Keys of a manifest, or of its `package` or `workspace` table, that never reach the compiler.
const INERT_KEYS: [&str; 9] = [
    "metadata",
    "lints",
    "badges",
    "keywords",
    "categories",
    "documentation",
    "publish",
    "include",
    "exclude",
];

pub fn effect(
    code: &Code<'_>,
    suite: &Suite,
    base: &Source,
    rules: &[InputRule],
    path: &str,
) -> Effect {
    let rules: Vec<_> = rules.iter().filter(|rule| rule.paths.is_match(path)).collect();
    let targets = if path.ends_with(".rs") { code.targets_of(path) } else { Vec::new() };
    let mut effect = if !targets.is_empty() {
        rust(code, suite, base, path, &targets)
    } else if configures_build(code, path) {
        configuration(code, base, path)
    } else {
        data(code, base, path, !rules.is_empty())
    };
    let readers = units_that_read(code, path);
    if !effect.matters() && !readers.is_empty() {
        effect.why = "is read by code that names it".to_owned();
    }
    effect.seeds.extend(readers);
    effect.tests.extend(rules.iter().flat_map(|rule| &rule.tests));
    effect
}

fn rust(
    code: &Code<'_>,
    suite: &Suite,
    base: &Source,
    path: &str,
    targets: &[(&Member, Option<&str>)],
) -> Effect {
    let whole = |why: &str| Effect {
        packages: targets.iter().map(|(member, _)| member.name.clone()).collect(),
        ..Effect::nothing(why)
    };
    let parse = |source: &Source| match source.texts.get(path) {
        Some(text) => syntax::units(text),
        None => syntax::units("").filter(|_| !source.hashes.contains_key(path)),
    };
    let (Some(old), Some(new)) = (parse(base), parse(code.current)) else {
        return whole("cannot be parsed as a file of items");
    };
    let mut effect =
        edits(code, path, &old, &new, base.hashes.get(path) == code.stored.hashes.get(path));
    if effect.seeds.is_empty() {
        return Effect::nothing("differs only in comments or formatting");
    }
    if targets.iter().any(|(_, kind)| matches!(kind, None | Some("proc-macro"))) {
        return whole("is part of a build script or a proc macro");
    }
    for (member, _) in targets.iter().filter(|(_, kind)| *kind == Some("lib")) {
        let users = code.layout.members.iter().filter(|user| {
            user.compile_time.iter().any(|direct| suite.depends_on(direct, &member.name))
        });
        effect.packages.extend(users.map(|user| user.name.clone()));
    }
    if !effect.packages.is_empty() {
        effect.why = "may run in a build script or a proc macro".to_owned();
    }
    if targets.iter().any(|(_, kind)| matches!(kind, Some("lib" | "bin" | "example"))) {
        for word in BLIND_SPOTS {
            effect
                .seeds
                .extend(seeds_where(code, word, |_, unit| unit.mentions.names.contains(word)));
        }
        // The variable that holds its path, and its name.
        for word in ["CARGO", "cargo"] {
            let starts_cargo = |string: &String| string == word || string.starts_with("cargo run");
            effect.seeds.extend(seeds_where(code, word, |_, unit| {
                unit.mentions.strings.iter().any(starts_cargo)
            }));
        }
    }
    if targets.iter().any(|(_, kind)| *kind == Some("example")) {
        // An example's counters are not read, so take whatever looks for examples.
        for word in ["example", "examples"] {
            let names_it = |string: &String| text::words(string).any(|own| own == word);
            effect.seeds.extend(seeds_where(code, word, |_, unit| {
                unit.mentions.strings.iter().any(names_it)
            }));
        }
    }
    effect
}

fn edits(code: &Code<'_>, path: &str, old: &[Unit], new: &[Unit], old_is_stored: bool) -> Effect {
    let mut effect = Effect::default();
    let known = code.units(path);
    let mut count = 0;
    for difference in syntax::differences(old, new) {
        let (versions, edit) = match difference {
            Difference::Same(..) => continue,
            Difference::Body(was, is) => (vec![&old[was], &new[is]], Edit::Body),
            Difference::Head(was, is) => (vec![&old[was], &new[is]], Edit::Head),
            Difference::Removed(was) => (vec![&old[was]], Edit::Removed),
            Difference::Added(is) => (vec![&new[is]], Edit::Added),
        };
        count += 1;
        // The spectra may be of a third version, where only the key tells which unit this is.
        let stored_spans: Vec<Span> = match edit {
            Edit::Added if old_is_stored => Vec::new(),
            _ if old_is_stored => vec![versions[0].span],
            _ => known
                .iter()
                .filter(|known| known.unit.key == versions[0].key)
                .filter_map(|known| known.stored_span)
                .collect(),
        };
        if let ([was, is], Edit::Body) = (&versions[..], edit) {
            let is_current = code.stored.hashes.get(path) == code.current.hashes.get(path);
            let lines = if old_is_stored {
                Some(was.lines_that_differ(is))
            } else {
                is_current.then(|| is.lines_that_differ(was))
            };
            let span = lines.map(|lines| Span::new([*lines.start(), 0, *lines.end(), 0]));
            effect.lines.extend(span.map(|span| Place { path: path.into(), span }));
        }
        let seed = |unit: &Unit| Seed {
            path: path.to_owned(),
            unit: unit.clone(),
            stored_spans: stored_spans.clone(),
            edit,
        };
        effect.seeds.extend(versions.into_iter().map(seed));
    }
    effect.why = format!("has edits to {}", text::count(count, "item"));
    effect
}

fn configures_build(code: &Code<'_>, path: &str) -> bool {
    let path = Utf8Path::new(path);
    let is_members =
        |directory| code.layout.members.iter().any(|member| member.directory == directory);
    path.file_name() == Some("Cargo.toml") && path.parent().is_some_and(is_members)
        || ["Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml"]
            .iter()
            .any(|name| path == *name)
        || [".cargo/config", ".cargo/config.toml", ".config/nextest.toml"]
            .iter()
            .any(|name| path.ends_with(name))
}

/// Cargo unifies features and versions across the workspace, so one manifest can change any build.
fn configuration(code: &Code<'_>, base: &Source, path: &str) -> Effect {
    let settings = |source: &Source| {
        let mut table: toml::Table = toml::from_str(source.texts.get(path)?).ok()?;
        if path.ends_with("Cargo.toml") {
            table.retain(|key, _| !INERT_KEYS.contains(&key));
            for (_, section) in
                table.iter_mut().filter(|(key, _)| *key == "package" || *key == "workspace")
            {
                section.as_table_mut()?.retain(|key, _| !INERT_KEYS.contains(&key));
            }
        }
        Some(table)
    };
    match (settings(base), settings(code.current)) {
        (Some(old), Some(new)) if old == new => {
            Effect::nothing("differs in nothing that reaches the build")
        }
        // Git does not track it, and the spectra were collected with this one.
        (None, Some(_))
            if path == "Cargo.lock"
                && code.stored.hashes.get(path) == code.current.hashes.get(path) =>
        {
            Effect::nothing("is as it was at the collection")
        }
        _ => Effect::everything("configures the build or the test run"),
    }
}

fn data(code: &Code<'_>, base: &Source, path: &str, has_rule: bool) -> Effect {
    // A package inside a member's directory may be a dependency of any other member.
    let manifests = Utf8Path::new(path)
        .ancestors()
        .skip(1)
        .map(|directory| (directory, directory.join("Cargo.toml")));
    let mut packages =
        manifests.filter(|(_, manifest)| code.current.hashes.contains_key(manifest.as_str()));
    let package = packages.next().map(|(directory, _)| directory);
    let owner = code.layout.owner(path).filter(|owner| package == Some(&owner.directory));
    let in_package = package
        .and_then(|package| Utf8Path::new(path).strip_prefix(package).ok())
        .unwrap_or(path.as_ref());

    let includes = |file: &str, unit: &Unit| {
        unit.mentions.includes.iter().any(|included| beside(file, included) == path)
    };
    let includers = seeds_where(code, first_word(path), includes);
    // Output that lands at the top of the workspace, where no test lists the files.
    let is_stray = !path.contains('/') && !base.hashes.contains_key(path) && !path.starts_with('.');
    let builders = packages_that_build_with(code, &units_that_read(code, path));
    if !builders.is_empty() {
        Effect {
            packages: builders,
            ..Effect::nothing("is named by a build script or a proc macro")
        }
    } else if has_rule {
        Effect::nothing("is under an `[[inputs]]` rule")
    } else if !includers.is_empty() {
        Effect { seeds: includers, ..Effect::nothing("is included in the code") }
    } else if is_stray || is_paperwork(in_package) {
        Effect::nothing("is not named by any code")
    } else {
        // The root package's directory is every member's too.
        let owner = owner.filter(|owner| owner.directory != "");
        let mut effect =
            Effect::doubt(owner, "may be read by any test, as no `[[inputs]]` rule says otherwise");
        // Other packages reach it through a path such as `../other/data`.
        for directory in Utf8Path::new(path).ancestors().skip(1).filter_map(Utf8Path::file_name) {
            let leads_there = |string: &String| {
                string.contains("..") && Utf8Path::new(string).iter().any(|part| part == directory)
            };
            effect.seeds.extend(seeds_where(code, first_word(directory), |_, unit| {
                unit.mentions.strings.iter().any(leads_there)
            }));
        }
        effect.packages.extend(packages_that_build_with(code, &effect.seeds));
        effect
    }
}

/// The packages whose build script or proc macro holds one of these units.
fn packages_that_build_with(code: &Code<'_>, seeds: &[Seed]) -> Vec<String> {
    let targets = seeds.iter().flat_map(|seed| code.targets_of(&seed.path));
    targets
        .filter(|(_, kind)| matches!(kind, None | Some("proc-macro")))
        .map(|(member, _)| member.name.clone())
        .collect()
}

/// Whether a file, by its path in its package, is there for people or for other tools.
fn is_paperwork(path: &Utf8Path) -> bool {
    const FILES: [&str; 9] = [
        "covrel.toml",
        "rustfmt.toml",
        ".rustfmt.toml",
        "clippy.toml",
        "deny.toml",
        ".gitignore",
        ".gitattributes",
        ".gitlab-ci.yml",
        ".editorconfig",
    ];
    let is_at_top = path.components().count() == 1;
    let is_prose = path.extension() == Some("md")
        || ["LICENSE", "COPYING", "NOTICE"].iter().any(|name| path.as_str().starts_with(name));
    FILES.contains(&path.as_str())
        || is_prose && (is_at_top || path.starts_with("docs"))
        || [".github", ".vscode", ".idea"].iter().any(|directory| path.starts_with(directory))
}

/// The units that have a string which ends in the file's name.
fn units_that_read(code: &Code<'_>, path: &str) -> Vec<Seed> {
    let name = Utf8Path::new(path).file_name();
    let names_it = |string: &String| Utf8Path::new(string).file_name() == name;
    // Every `#[path]` and `include!` names a Rust file, and the module tree has dealt with those.
    let is_module = |unit: &Unit| {
        matches!(unit.kind, syntax::Kind::Structure | syntax::Kind::Invocation { .. })
            && path.ends_with(".rs")
    };
    seeds_where(code, first_word(path), |_, unit| {
        unit.mentions.strings.iter().any(names_it) && !is_module(unit)
    })
}

/// A word that any string which names the file must have.
fn first_word(path: &str) -> &str {
    text::words(Utf8Path::new(path).file_name().unwrap_or(path)).next().unwrap_or_default()
}

fn seeds_where(code: &Code<'_>, word: &str, wanted: impl Fn(&str, &Unit) -> bool) -> Vec<Seed> {
    let mut seeds = Vec::new();
    for &file in code.files_with(word) {
        for known in code.units(file).iter().filter(|known| wanted(file, &known.unit)) {
            let stored_spans = Vec::from_iter(known.stored_span);
            seeds.push(Seed {
                path: file.to_owned(),
                unit: known.unit.clone(),
                stored_spans,
                edit: Edit::Indirect,
            });
        }
    }
    seeds
}
