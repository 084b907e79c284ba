//! Edits to real Rust, compiled for each format. `bench/formats.py` provides the compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use rayon::prelude::*;
use serde::Deserialize;

use super::{APPLE, LINUX, WINDOWS};
use crate::llvm::code::{Graph, PathPrefixes, Unit, lasting_name};

const CHECKOUT: &str = "checkout";
/// The name under which we list the print of all that can run around `main`.
const STARTUP: &str = "(every test)";

#[derive(Deserialize)]
struct Edits {
    code: BTreeMap<String, Edit>,
    /// These must change no print.
    comments: BTreeMap<String, Edit>,
}

/// Text that occurs once in the subject's files, and what takes its place.
type Edit = (String, String);

/// The print of each function that has counters, of each test's entry, and of [`STARTUP`].
type NamedPrints = BTreeMap<String, u64>;

fn subject() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/formats"))
}

/// Compiles the subject with the flags that the wrapper adds.
fn prints(target: &str, checkout: &str, edit: Option<&Edit>) -> NamedPrints {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join(checkout);
    fs_err::create_dir(&root).unwrap();
    let mut units = Vec::new();
    let mut places_edited = 0;
    for (name, flags) in [
        ("dependency", "--crate-type=lib"),
        ("library", "--crate-type=lib -Cinstrument-coverage -Cdebuginfo=limited"),
        ("tests", "--test -Cinstrument-coverage -Cdebuginfo=2"),
    ] {
        let file = format!("{name}.rs");
        let mut source = fs_err::read_to_string(subject().join(&file)).unwrap();
        if let Some((old, new)) = edit {
            places_edited += source.matches(old).count();
            source = source.replace(old, new);
        }
        fs_err::write(root.join(&file), source).unwrap();
        let mut rustc = Command::new(std::env::var("COVREL_CROSS_RUSTC").unwrap());
        // Cargo gives the compiler a whole path for a package outside the workspace.
        rustc.arg(if name == "dependency" { root.join(&file) } else { file.into() });
        rustc.args(flags.split(' ')).args(["--target", target, "--edition=2024", "-Awarnings"]);
        rustc.args([
            "--emit=obj,metadata",
            "-Ccodegen-units=16",
            "-L.",
            "-Csymbol-mangling-version=v0",
        ]);
        rustc.args((target == LINUX).then_some("-Crelro-level=partial"));
        let compiled = rustc.env("CARGO_MANIFEST_DIR", &root).current_dir(&root).output().unwrap();
        assert!(
            compiled.status.success(),
            "{edit:?}: {}",
            String::from_utf8_lossy(&compiled.stderr)
        );
        // A program's own unit comes first.
        units.insert(0, unit_of(&root, name));
    }
    assert_eq!(places_edited, usize::from(edit.is_some()), "{edit:?}");
    named_prints(&units)
}

fn unit_of(root: &Path, name: &str) -> Unit {
    let files = fs_err::read_dir(root).unwrap().map(|entry| entry.unwrap().file_name());
    let files = files.map(|file| file.into_string().unwrap());
    let files: BTreeSet<_> =
        files.filter(|file| file.starts_with(name) && file.ends_with(".o")).collect();
    let objects: Vec<_> = files.iter().map(|file| fs_err::read(root.join(file)).unwrap()).collect();
    let mut unit = Unit::default();
    unit.add_objects(
        objects.iter().map(Vec::as_slice),
        &PathPrefixes::new(&[root.to_str().unwrap()]),
    );
    assert!(unit.opaque == 0 && !unit.nodes.is_empty(), "{name} was not taken apart");
    unit
}

fn named_prints(units: &[Unit]) -> NamedPrints {
    let prints = Graph::new(units).prints();
    let mut named = NamedPrints::from([(STARTUP.to_owned(), prints.startup.digest)]);
    for unit in units {
        for &(_, node) in &unit.counted {
            let print = prints.functions[&unit.nodes[node as usize].name];
            named.insert(lasting_name(unit.symbol(node as usize)).unwrap(), print.digest);
        }
    }
    named
        .extend(prints.tests.iter().map(|(name, print)| (format!("entry {name:x}"), print.digest)));
    named
}

fn differing(before: &NamedPrints, after: &NamedPrints) -> BTreeSet<String> {
    let names = before.keys().chain(after.keys());
    names.filter(|name| before.get(*name) != after.get(*name)).cloned().collect()
}

#[test]
#[ignore = "needs a compiler with the standard libraries of three targets"]
fn an_edit_changes_in_each_format_the_prints_that_it_changes_in_elf() {
    let edits = fs_err::read_to_string(subject().join("edits.toml")).unwrap();
    let edits: Edits = toml::from_str(&edits).unwrap();
    let targets = [LINUX, APPLE, WINDOWS];
    let before = targets.map(|target| prints(target, CHECKOUT, None));
    let changed = |checkout: &str, edit: Option<&Edit>| -> Vec<_> {
        let each = targets.par_iter().zip(&before);
        each.map(|(target, before)| differing(before, &prints(target, checkout, edit))).collect()
    };
    let mut faults = Vec::new();
    for (target, prints) in targets.iter().zip(&before) {
        assert!(prints.keys().eq(before[0].keys()), "{target}: {:?}", prints.keys());
        println!("{target}: {} prints", prints.len());
    }

    // With the name of the temporary directory, these reach each size of pool and of padding.
    let checkouts =
        [1, 2, 7, 16, 21, 22, 23, 27, 32, 37, 53, 61, 136, 232].map(|length| "q".repeat(length));
    let moves =
        checkouts.iter().map(|path| (format!("checkout of {}", path.len()), changed(path, None)));
    let comments =
        edits.comments.iter().map(|(kind, edit)| (kind.clone(), changed(CHECKOUT, Some(edit))));
    for (kind, changes) in moves.chain(comments) {
        for (target, names) in targets.iter().zip(changes).filter(|(_, names)| !names.is_empty()) {
            faults.push(format!("{kind} changes on {target}: {names:?}"));
        }
    }
    println!("{} other checkouts, and {} edits to comments", checkouts.len(), edits.comments.len());

    let mut same = BTreeMap::<&str, usize>::new();
    for (kind, edit) in &edits.code {
        let changes = changed(CHECKOUT, Some(edit));
        let in_elf = &changes[0];
        if in_elf.is_empty() {
            faults.push(format!("{kind} changes nothing in ELF"));
        }
        for (target, names) in targets.iter().zip(&changes).skip(1) {
            if !names.is_superset(in_elf) {
                faults.push(format!("{kind} misses on {target}: {:?}", in_elf - names));
            } else if names == in_elf {
                *same.entry(target).or_default() += 1;
            } else {
                println!("{kind} also changes on {target}: {:?}", names - in_elf);
            }
        }
    }
    println!("{} edits to code; exactly the prints that ELF changes: {same:?}", edits.code.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
