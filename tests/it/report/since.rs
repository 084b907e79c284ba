//! Coverage of the changed lines, and its annotations.

use serde_json::{Value, json};

use crate::support::{ADD, Sandbox};

fn numbered(name: &str, lines: u32) -> String {
    (1..=lines).map(|line| format!("// line {line} of {name}\n")).collect()
}

fn commit_all(sandbox: &Sandbox) {
    sandbox.write(".gitignore", "target\n*.jsonl").git("init --initial-branch=main");
    sandbox.git("add .").git("commit --message=first");
}

/// Imports spectra in which every line of `files` is code, and one test runs each file's first.
fn measure(sandbox: &Sandbox, root: &str, files: &[&str]) {
    let (mut entities, mut covered) = (Vec::new(), Vec::new());
    for file in files {
        covered.push(entities.len());
        let lines = sandbox.read(&format!("{root}{file}")).lines().count();
        entities.extend((1..=lines).map(|line| format!("{file}:{line}")));
    }
    let header = json!({ "covrel_spectra": 1, "entity": "line", "entities": entities });
    let row = json!({ "binary": "t", "test": "a", "covered": covered });
    sandbox.write(&format!("{root}in.jsonl"), format!("{header}\n{row}"));
    sandbox.covrel("import in.jsonl").succeeds();
}

fn changed(sandbox: &Sandbox, since: &str) -> Value {
    sandbox.covrel(&format!("report --since {since} --format json")).succeeds().json()["changed"]
        .take()
}

fn missed(changed: &Value) -> Vec<String> {
    let ranges = changed["missed"].as_array().unwrap().iter();
    let shown = |range: &Value| {
        format!(
            "{}:{}-{}",
            range["path"].as_str().unwrap(),
            range["first_line"],
            range["last_line"]
        )
    };
    ranges.map(shown).collect()
}

#[test]
fn renames_deletions_and_untracked_files_count_as_a_pull_request_shows_them() {
    let sandbox = Sandbox::empty();
    for name in ["edited", "renamed", "moved", "deleted", "cut", "crlf", "theirs"] {
        sandbox.write(&format!("{name}.rs"), numbered(name, 9));
    }
    commit_all(&sandbox);
    // What the other branch has done since is no change of ours.
    sandbox
        .git("branch ours")
        .write("theirs.rs", "// other\n")
        .git("commit --all --message=theirs");
    sandbox.git("switch ours").git("mv renamed.rs é.rs").git("rm deleted.rs");
    sandbox.edit("é.rs", "line 4", "four").git("commit --all --message=ours");
    sandbox.edit("edited.rs", "line 1", "one").git("add edited.rs");
    sandbox.edit("edited.rs", "line 7", "seven").edit("cut.rs", "// line 5 of cut\n", "");
    sandbox.write("crlf.rs", numbered("crlf", 9).replace('\n', "\r\n"));
    fs_err::rename(sandbox.path("moved.rs"), sandbox.path("new place.rs")).unwrap();
    sandbox.edit("new place.rs", "line 9", "nine").write("untracked.rs", numbered("new", 3));
    for setting in
        ["diff.noprefix true", "diff.renames false", "color.ui always", "diff.interHunkContext 9"]
    {
        sandbox.git(&format!("config {setting}"));
    }
    let files =
        ["edited.rs", "é.rs", "new place.rs", "cut.rs", "crlf.rs", "theirs.rs", "untracked.rs"];
    measure(&sandbox, "", &files);

    let index = fs_err::read(sandbox.path(".git/index")).unwrap();
    let found = changed(&sandbox, "main");
    assert_eq!(
        missed(&found),
        ["edited.rs:7-7", "new place.rs:9-9", "untracked.rs:2-3", "é.rs:4-4"]
    );
    assert_eq!((&found["covered"], &found["total"]), (&json!(2), &json!(7)));
    assert_eq!(fs_err::read(sandbox.path(".git/index")).unwrap(), index);

    sandbox.covrel("report --since main --fail-under-changed 28.5").succeeds();
    let under = sandbox.covrel("report --since main --fail-under-changed 29");
    under.exits(100).says("coverage of the changed lines is under 29%: 2 of 7");
    let narrowed = sandbox.covrel("report --since main --ignore-filename-regex ^untracked");
    let remarks = "since `main`: 1 of 4.\nThat leaves out 3 changed lines.";
    assert!(narrowed.succeeds().stdout.contains(remarks), "{narrowed:?}");
    sandbox.git("add .").git("commit --message=all");
    let nothing = sandbox.covrel("report --since HEAD --fail-under-changed 100");
    nothing.succeeds().says("no line that counts has changed");
    sandbox.covrel("report --fail-under-changed 1").exits(2).says("--since");
}

#[test]
fn history_that_is_not_there_gets_a_message() {
    let mut sandbox = Sandbox::empty();
    sandbox.set("GIT_CEILING_DIRECTORIES", &sandbox.root().parent().unwrap().display().to_string());
    sandbox.write("a.rs", numbered("a", 2));
    measure(&sandbox, "", &["a.rs"]);
    sandbox.covrel("report --since main").exits(2).says("needs a git repository");
    commit_all(&sandbox);
    sandbox.covrel("report --since mian").exits(2).says("does not know the revision `mian`");
    sandbox.covrel("report --since=--output=x").exits(2).says("does not know the revision");

    sandbox
        .git("switch --create ours")
        .edit("a.rs", "line 2", "two")
        .git("commit --all --message=ours");
    sandbox.git(&format!(
        "clone --depth=1 --no-single-branch file://{} clone",
        sandbox.root().display()
    ));
    sandbox.run_in("clone");
    measure(&sandbox, "clone/", &["a.rs"]);
    for since in ["origin/main", "HEAD~1"] {
        sandbox.covrel(&format!("report --since {since}")).exits(2).says("this clone is shallow");
    }
    sandbox.git("fetch --unshallow");
    assert_eq!(missed(&changed(&sandbox, "origin/main")), ["a.rs:2-2"]);
}

#[cfg(unix)]
#[test]
fn annotations_start_at_the_top_of_the_repository_and_names_stay_text() {
    let (mut sandbox, file) = (Sandbox::empty(), "::a,b=%\n::error::##[error].rs");
    sandbox.write("sub/old.rs", numbered("old", 4));
    commit_all(&sandbox);
    sandbox.write(&format!("sub/{file}"), "//\n::error::x\n##[error]x\n");
    sandbox.run_in("sub");
    measure(&sandbox, "sub/", &[file, "old.rs"]);
    let report = |format| {
        sandbox.covrel(&format!("report --since HEAD --format {format}")).succeeds().stdout.clone()
    };
    assert_eq!(
        report("github"),
        "::warning file=sub/%3A%3Aa%2Cb=%25%0A%3A%3Aerror%3A%3A##[error].rs,line=2,endLine=3,\
         title=Not tested::No test runs lines 2-3\n"
    );
    let issues: Value = serde_json::from_str(&report("gitlab")).unwrap();
    let location = json!({ "path": format!("sub/{file}"), "lines": { "begin": 2, "end": 3 } });
    assert_eq!((issues.as_array().unwrap().len(), &issues[0]["location"]), (1, &location));
    for printed in ["text", "markdown", "source"].map(report) {
        let is_obeyed = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
        assert!(printed.contains("error") && !printed.lines().any(is_obeyed), "{printed}");
    }
    fs_err::remove_file(sandbox.path("sub").join(file)).unwrap();
    let warned = sandbox.covrel("report --format source");
    warned.succeeds().says("\n./::error::").never_says("##[");
    assert_eq!(sandbox.covrel("report --format github").succeeds().lines().len(), 2);
}

#[test]
fn an_edit_runs_its_tests_again_even_in_code_that_is_left_out() {
    let test = |name: &str, call: &str| {
        format!(
            "#[test] fn {name}() {{ {call}; std::fs::write(\"target/{name}\", \"\").unwrap(); }}\n"
        )
    };
    let half = "pub fn half(n: u32) -> u32 {\n    n / 2\n}\n";
    let off =
        "#[cfg_attr(any(), coverage(off))]\npub fn off() -> u32 {\n    7 // LCOV_EXCL_LINE\n}\n";
    let tests = [test("adds", "add(1, 1)"), test("halves", "half(2)"), test("is_off", "off()")];
    let sandbox = Sandbox::library(&format!("{half}{ADD}{off}{}", tests.concat()));
    sandbox.covrel("collect").succeeds();
    commit_all(&sandbox);
    let names = ["adds", "halves", "is_off"];
    names.iter().for_each(|name| fs_err::remove_file(sandbox.path("target").join(name)).unwrap());

    sandbox.edit(
        "src/lib.rs",
        "    n / 2\n",
        "    if n > 9 {\n        return 5;\n    }\n    n / 2\n",
    );
    sandbox.edit("src/lib.rs", "    7 ", "    8 ");
    let found = changed(&sandbox, "HEAD");
    assert_eq!(missed(&found), ["src/lib.rs:3-3"]);
    assert_eq!([&found["covered"], &found["total"], &found["excluded"]], [2, 3, 1]);
    assert_eq!(names.map(|name| sandbox.path("target").join(name).exists()), [false, true, true]);
}
