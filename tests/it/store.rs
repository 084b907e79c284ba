//! The store, and spectra in and out of it.

use crate::support::{COVREL, Ran, Sandbox};

const HEADER: &str =
    r#"{"covrel_spectra":1,"entity":"line","entities":["src/é.rs:1","line-2","src/é.rs:4"]}"#;
const ROW: &str =
    r#"{"binary":"t::gui","test":"all differ","seconds":0.003,"covered":[2,0],"counts":[7,1]}"#;

fn import(sandbox: &Sandbox, text: impl AsRef<[u8]>) -> Ran {
    sandbox.write("in.jsonl", text).covrel("import in.jsonl")
}

#[test]
fn a_collection_survives_export_and_import_without_its_workspace() {
    let (collected, elsewhere) = (Sandbox::of("example"), Sandbox::empty());
    collected.covrel("collect").succeeds();
    elsewhere.write("covrel.toml", collected.read("covrel.toml"));
    for kind in ["function", "line", "region"] {
        let exported = collected.covrel(&format!("export --entity {kind}"));
        elsewhere.write("in.jsonl", &exported.succeeds().stdout);
        let mut import = elsewhere.command(COVREL);
        import
            .args(["import", "-"])
            .stdin(fs_err::File::open(elsewhere.path("in.jsonl")).unwrap().into_file());
        Ran::of(&mut import).succeeds().never_says("warning");
        assert_eq!(elsewhere.covrel("export").succeeds().stdout, exported.stdout);
        let order = |sandbox: &Sandbox| {
            sandbox.covrel(&format!("order --entity {kind}")).succeeds().lines()
        };
        assert_eq!(order(&elsewhere), order(&collected));
    }
    elsewhere.covrel("order --entity line").exits(2).says("imported with region spectra");
}

#[test]
fn spectra_read_the_same_however_they_are_saved() {
    let sandbox = Sandbox::empty();
    import(&sandbox, format!("{HEADER}\n{ROW}\n")).succeeds();
    let clean = sandbox.export("line");
    assert_eq!(
        clean.1["t::gui all differ"],
        [("src/é.rs:1".to_owned(), 1), ("src/é.rs:4".to_owned(), 7)].into()
    );
    import(&sandbox, format!("\u{feff}{HEADER}\r\n \r\n{ROW}")).succeeds();
    assert_eq!(sandbox.export("line"), clean);
    import(&sandbox, format!("{HEADER}\n{}", ROW.replace("seconds", "secs")))
        .succeeds()
        .says("`secs` is unknown");
    sandbox.covrel("select --budget 1s").exits(2).says("no durations");
}

#[test]
fn bad_spectra_name_their_line_and_change_nothing() {
    let sandbox = Sandbox::imported(1, &[("a b", 1.0, &[0])]);
    let before = sandbox.store_bytes();
    for (row, message) in [
        (ROW.replace("[2,0]", "[3,0]"), "line 2: `covered` has 3, but the header lists 3"),
        (ROW.replace("[2,0]", "[0,0]"), "line 2: `covered` has 0 twice"),
        (ROW.replace("[7,1]", "[7]"), "line 2: `covered` has 2 items and `counts` has 1"),
        (ROW.replace("0.003", "-1"), "line 2: `seconds`"),
        (ROW[..30].to_owned(), "line 2: EOF"),
        (format!("{ROW}\n\n{ROW}"), "line 4: the test `t::gui all differ` comes a second time"),
    ] {
        import(&sandbox, format!("{HEADER}\n{row}")).exits(2).says(message);
    }
    import(&sandbox, ROW).exits(2).says("line 1: missing field `covrel_spectra`");
    import(&sandbox, HEADER.replace(":1,", ":2,")).exits(2).says("version 1, not 2");
    import(&sandbox, "").exits(2).says("holds no spectra");
    import(&sandbox, b"\x1f\x8b\x08").exits(2).says("not UTF-8");
    assert_eq!(sandbox.store_bytes(), before);
}

#[test]
fn a_store_that_cannot_be_used_is_named_and_left_alone() {
    let sandbox = Sandbox::imported(1, &[("a b", 1.0, &[0])]);
    let patched = |at: usize, byte: u8| {
        let mut bytes = sandbox.store_bytes();
        bytes[at] = byte;
        bytes
    };
    // SQLite's header has the user version at 60 and the application id at 68.
    for (bytes, message) in [
        (b"my notes, which are not a database".to_vec(), "`other.db` is not a covrel store"),
        (patched(68, 0), "`other.db` is not a covrel store"),
        (patched(63, 99), "`other.db` has format 99"),
        (patched(63, 99), "install the release of covrel that wrote it"),
        (sandbox.store_bytes()[..5000].to_vec(), "`other.db` is damaged"),
    ] {
        sandbox.write("other.db", &bytes);
        for command in ["select", "export", "import spectra.jsonl"] {
            sandbox.covrel(&format!("{command} --store other.db")).exits(1).says(message);
        }
        assert_eq!(fs_err::read(sandbox.path("other.db")).unwrap(), bytes);
    }
    sandbox
        .covrel("select --store absent.db")
        .exits(1)
        .says("no store at `absent.db`")
        .says("cargo covrel collect");
    assert!(!sandbox.path("absent.db").exists());
}

/// Never regenerate this store: it stands for those that users have.
#[test]
fn a_store_of_format_1_opens_whole() {
    let sandbox = Sandbox::of("example");
    sandbox.write("old.db", include_bytes!("../../testdata/stores/format-1.db"));
    sandbox
        .covrel("merge old.db")
        .succeeds()
        .says("Stored 20 tests")
        .says("9 of 9 functions, 73 of 79 lines, 147 of 165 regions, 16 of 16 branches");
    let who = sandbox.covrel("who apply --store old.db");
    assert_eq!(who.succeeds().lines()[2], "    4  calc::arithmetic adds_many");
    let status = sandbox
        .edit("src/parse.rs", "right == 0", "right == 1")
        .covrel("status --store old.db --format json")
        .succeeds()
        .json();
    let edit = status["changes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|change| change["path"] == "src/parse.rs");
    assert_eq!(edit.unwrap()["tests"], 13);
}

/// Never regenerate this store either. Its passes hold only under the compiler that made it.
#[test]
fn a_store_of_format_2_opens_whole_and_its_passes_count() {
    let sandbox = Sandbox::of("example");
    sandbox.write("target/covrel/store.db", include_bytes!("../../testdata/stores/format-2.db"));
    let status = sandbox.covrel("status --format json").succeeds().json();
    assert_eq!([&status["tests"], &status["runs"]], [20, 25]);
    assert_eq!(sandbox.who("apply")[0], "calc::arithmetic adds_many 4");
    let rustc = Ran::of(sandbox.command("rustc").arg("-vV")).stdout;
    let is_same = rustc.starts_with("rustc 1.95.0 ") && rustc.contains("x86_64-unknown-linux-gnu");
    let run = sandbox.edit("src/parse.rs", "right == 0", "0 == right").covrel("run --changed");
    run.succeeds().says(if is_same { "Selected 13 of 20" } else { "Selected 20 of 20" });
}

#[test]
fn clean_removes_a_damaged_store() {
    let sandbox = Sandbox::imported(1, &[("a b", 1.0, &[0])]);
    let whole = sandbox.store_bytes();
    sandbox.write("named.db", &whole[..5000]).covrel("clean --store named.db").succeeds();
    assert!(!sandbox.path("named.db").exists());
    for bytes in [&whole[..5000], &whole[1..]] {
        sandbox.write("target/covrel/store.db", bytes).covrel("status").exits(1);
        sandbox.covrel("clean").succeeds().says("Removed the store");
        sandbox.covrel("status").exits(1).says("there is no store");
    }
}

#[cfg(unix)]
#[test]
fn an_endless_file_is_refused() {
    let sandbox = Sandbox::imported(1, &[("a b", 1.0, &[0])]);
    sandbox.covrel("select --covrel-config /dev/zero").exits(2).says("limit of 64 MiB");
    sandbox.covrel("import /dev/zero").exits(2).says("line 1 is larger than the limit");
}
