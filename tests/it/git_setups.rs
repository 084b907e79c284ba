//! What has changed since a revision does not depend on how git is set up.

use serde_json::json;

use crate::support::{ADD, Sandbox, manifest};

fn numbered(name: &str) -> String {
    (1..=3).map(|line| format!("// line {line} of {name}\n")).collect()
}

fn commit_all(sandbox: &Sandbox, folder: &str) {
    sandbox.write(&format!("{folder}/.gitignore"), "target\n*.jsonl\nCargo.lock\n");
    for args in ["init --initial-branch=main", "add .", "commit --message=all"] {
        sandbox.git(&format!("-C {folder} {args}"));
    }
}

/// Imports spectra of the folder `root` in which the three lines of each file are code that no
/// test runs.
fn measure(sandbox: &Sandbox, root: &str, files: &[&str]) {
    let lines = files.iter().flat_map(|file| (1..=3).map(move |line| format!("{file}:{line}")));
    let header =
        json!({ "covrel_spectra": 1, "entity": "line", "entities": lines.collect::<Vec<_>>() });
    let row = json!({ "binary": "t", "test": "a", "covered": [] });
    sandbox.write(&format!("{root}/in.jsonl"), format!("{header}\n{row}"));
    sandbox.covrel("import in.jsonl").succeeds();
}

fn changed_lines(sandbox: &Sandbox) -> Vec<String> {
    ranges(&sandbox.covrel("report --since main --format json").succeeds().stdout)
}

fn ranges(report: &str) -> Vec<String> {
    let report: serde_json::Value = serde_json::from_str(report).unwrap();
    let missed = report["changed"]["missed"].as_array().unwrap().iter();
    let shown = missed.map(|range| {
        format!(
            "{}:{}-{}",
            range["path"].as_str().unwrap(),
            range["first_line"],
            range["last_line"]
        )
    });
    shown.collect()
}

#[test]
fn no_setting_hides_an_edit_or_a_new_file_in_a_submodule() {
    let sandbox = Sandbox::empty();
    for file in ["a.rs", "sub/b.rs", "sub/c.rs", "sub/deep/d.rs"] {
        sandbox.write(file, numbered(file));
    }
    commit_all(&sandbox, "sub/deep");
    commit_all(&sandbox, "sub");
    sandbox.write(".gitmodules", "[submodule \"sub\"]\npath = sub\nurl = ./sub\nignore = all\n");
    commit_all(&sandbox, ".");
    sandbox.edit("sub/b.rs", "line 1", "one").git("-C sub commit --all --message=edit");
    sandbox.edit("sub/c.rs", "line 2", "two").edit("sub/deep/d.rs", "line 3", "three");
    sandbox.write("sub/new.rs", numbered("new")).write("clone/e.rs", numbered("e"));
    commit_all(&sandbox, "clone");
    sandbox.write("sub/.gitattributes", "*.rs -diff\n");
    let files = ["a.rs", "clone/e.rs", "sub/b.rs", "sub/c.rs", "sub/deep/d.rs", "sub/new.rs"];
    measure(&sandbox, ".", &files);

    let expected =
        ["clone/e.rs:1-3", "sub/b.rs:1-1", "sub/c.rs:2-2", "sub/deep/d.rs:3-3", "sub/new.rs:1-3"];
    for setting in [
        "config submodule.sub.ignore dirty",
        "config diff.ignoreSubmodules all",
        "config submodule.sub.active false",
        "-C sub config diff.external true",
        "-C sub update-index --assume-unchanged c.rs",
        "-C sub/deep update-index --skip-worktree d.rs",
        "-C sub config core.ignoreStat true",
    ] {
        assert_eq!(changed_lines(sandbox.git(setting)), expected, "{setting}");
    }

    sandbox.git("mv sub moved");
    measure(&sandbox, ".", &["moved/b.rs"]);
    assert_eq!(changed_lines(&sandbox), ["moved/b.rs:1-1"]);
}

#[test]
fn a_submodule_without_its_old_commit_is_an_error() {
    let sandbox = Sandbox::empty();
    commit_all(sandbox.write("sub/a.rs", numbered("a")), "sub");
    commit_all(&sandbox, ".");
    fs_err::remove_dir_all(sandbox.path("sub/.git")).unwrap();
    commit_all(sandbox.edit("sub/a.rs", "line 1", "one"), "sub");
    measure(&sandbox, ".", &["sub/a.rs"]);
    sandbox.covrel("report --since main").exits(2).says("lacks the commit").says("fetch origin");
}

#[cfg(unix)]
#[test]
fn a_hook_of_a_linked_worktree_finds_the_top_from_a_subfolder() {
    use crate::support::COVREL;

    let mut sandbox = Sandbox::empty();
    commit_all(sandbox.write("main/ws/src/a.rs", numbered("a")), "main");
    let report = sandbox.path("report.json");
    let hook = format!("cd ws && '{COVREL}' report --since main --format json -o {report:?}");
    sandbox.script("main/.git/hooks/pre-commit", &hook);
    sandbox.git("-C main worktree add ../linked").edit("linked/ws/src/a.rs", "line 2", "two");
    sandbox.run_in("linked/ws");
    measure(&sandbox, "linked/ws", &["src/a.rs"]);
    for flag in ["--no-pager", "--literal-pathspecs", "--glob-pathspecs", "--work-tree=.."] {
        sandbox.git(&format!("{flag} commit --all --allow-empty --message=edit"));
        assert_eq!(ranges(&sandbox.read("report.json")), ["src/a.rs:2-2"], "{flag}");
    }
}

#[test]
fn a_work_tree_without_a_dot_git_is_found_by_the_variables() {
    let mut sandbox = Sandbox::empty();
    commit_all(sandbox.write("tree/ws/a.rs", numbered("a")), "tree");
    fs_err::rename(sandbox.path("tree/.git"), sandbox.path("apart.git")).unwrap();
    sandbox.edit("tree/ws/a.rs", "line 2", "two");
    sandbox.run_in("tree/ws");
    sandbox.set("GIT_DIR", "../../apart.git");
    sandbox.set("GIT_WORK_TREE", "..");
    measure(&sandbox, "tree/ws", &["a.rs"]);
    assert_eq!(changed_lines(&sandbox), ["a.rs:2-2"]);
}

#[test]
fn select_takes_the_tests_of_an_edit_in_a_submodule_that_git_is_told_to_ignore() {
    let sandbox = Sandbox::empty();
    let tests = "#[path = \"../sub/add.rs\"] mod add;\n#[test] fn adds() { add::add(1, 1); }\n";
    sandbox.write("Cargo.toml", manifest("one")).write("src/lib.rs", tests);
    commit_all(sandbox.write("sub/add.rs", ADD), "sub");
    commit_all(&sandbox, ".");
    sandbox.git("config diff.ignoreSubmodules all").edit("sub/add.rs", "a + b", "a * b");
    // The test passes on the edit, so only git can tell that there is one.
    sandbox.covrel("collect").succeeds();
    assert_eq!(
        sandbox.covrel("select --since main --format list").succeeds().lines(),
        ["one adds"]
    );
}
