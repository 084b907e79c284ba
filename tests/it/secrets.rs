//! What must not get into a store, an archive, a report or a log.

use md5::{Digest, Md5};
use rusqlite::Connection;
use rusqlite::types::Value;
use serde_json::json;

use crate::support::{Sandbox, manifest};

const SECRET: &str = "kq7Zw4secret";

fn holds_secret(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(SECRET)
}

/// The file's own bytes, and every value of every table, unpacked.
fn unpacked(sandbox: &Sandbox, store: &str) -> Vec<u8> {
    let mut all = fs_err::read(sandbox.path(store)).unwrap();
    let connection = Connection::open(sandbox.path(store)).unwrap();
    let mut tables =
        connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        let mut query = connection.prepare(&format!("SELECT * FROM {}", table.unwrap())).unwrap();
        let (columns, mut rows) = (query.column_count(), query.query([]).unwrap());
        while let Some(row) = rows.next().unwrap() {
            for column in 0..columns {
                if let Value::Blob(blob) = row.get(column).unwrap()
                    && !blob.is_empty()
                {
                    all.extend(zstd::decode_all(&blob[..]).unwrap());
                }
            }
        }
    }
    all
}

#[test]
fn nothing_of_cargos_configuration_or_of_other_files_is_kept() {
    let sandbox = Sandbox::with_tests("#[test] fn a() { add(1, 1); }");
    let config = format!("registry.token = '{SECRET}'\nbuild.rustflags = ['--cfg={SECRET}']");
    sandbox.write(".gitignore", ".cargo\ntarget").write(".cargo/config.toml", &config);
    for file in ["deploy.toml", "notes.rs", ".env", "tool.lock"] {
        sandbox.write(file, format!("key = '{SECRET}'"));
    }
    let flags = format!("-v --config http.user-agent='{SECRET}' --config env.KEY='{SECRET}'");
    let covrel = |command: &str| {
        let ran = sandbox.covrel(&format!("{command} {flags}"));
        assert!(!holds_secret(ran.succeeds().never_says(SECRET).stdout.as_bytes()), "{command}");
    };
    covrel("collect");
    covrel("archive --archive-file target/t.tar.zst");
    covrel("collect --archive-file target/t.tar.zst --store target/shard.db");
    for command in ["run", "status", "export", "report --format html", "report --format json"] {
        covrel(command);
    }
    for store in ["target/covrel/store.db", "target/shard.db"] {
        let all = unpacked(&sandbox, store);
        assert!(String::from_utf8_lossy(&all).contains("a + b") && !holds_secret(&all), "{store}");
    }
    let archive = zstd::decode_all(&fs_err::read(sandbox.path("target/t.tar.zst")).unwrap()[..]);
    assert!(!holds_secret(&archive.unwrap()));
    sandbox.covrel("run").exits(2).says("`--config env.…`");

    let affected =
        || sandbox.covrel("status --format json").succeeds().json()["tests_affected"].clone();
    sandbox.write(".cargo/config.toml", format!("# Only a comment.\n{config}"));
    assert_eq!(affected(), 0);
    sandbox.write(".cargo/config.toml", format!("{config}\nprofile.dev.opt-level = 1"));
    assert_eq!(affected(), 1);
}

#[cfg(unix)]
#[test]
fn no_value_of_a_variable_is_on_the_disk_while_tests_run() {
    // The test's own program must not hold the secret.
    let search =
        r#"std::process::Command::new("sh").args(["-c", "grep -rlas $ONE_TOKEN target tmp"])"#;
    let mut sandbox = Sandbox::library(&format!(
        r#"#[test] fn searches() {{
            std::env::var("ONE_TOKEN").unwrap();
            std::env::var("ONE_SET").unwrap();
            assert_eq!(String::from_utf8({search}.output().unwrap().stdout).unwrap(), "");
        }}"#
    ));
    sandbox.write("tmp/keep", "").write(".cargo/config.toml", format!("env.ONE_SET = '{SECRET}'"));
    sandbox.set("TMPDIR", sandbox.path("tmp").to_str().unwrap());
    sandbox.set("ONE_TOKEN", SECRET);
    sandbox.covrel("collect").succeeds();
    // The search does find what is there.
    sandbox.write("tmp/planted", SECRET).covrel("collect").exits(100).says("tmp/planted");
}

#[cfg(target_os = "linux")]
#[test]
fn without_the_key_a_store_confirms_no_guess() {
    let mut sandbox = Sandbox::library(
        r#"#[test] fn variable() { std::env::var("ONE_PIN").unwrap(); }
        #[test] fn configured() { std::env::var("ONE_SET").unwrap(); }
        #[test] fn ignored_file() { std::fs::read(".env").unwrap(); }
        #[test] fn linked_file() { std::fs::read("link").unwrap(); }
        #[test] fn tracked_file() { std::fs::read("data").unwrap(); }
        #[test] fn unset_variable() { std::env::var("ONE_UNSET").unwrap_err(); }
        #[test] fn cargos_variable() { std::env::var("CARGO_MANIFEST_DIR").unwrap(); }"#,
    );
    sandbox.write(".gitignore", "target\n.env\n.cargo").write(".env", "4711").write("data", "");
    sandbox.write(".cargo/config.toml", "env.ONE_SET = '4711'");
    fs_err::os::unix::fs::symlink(".env", sandbox.path("link")).unwrap();
    sandbox.git("init").git("add .");
    sandbox.set("ONE_PIN", "4711");
    sandbox.set("COVREL_KEY", "ours");
    let taken = |sandbox: &Sandbox| {
        let lines = sandbox.covrel("select --changed --format list").succeeds().lines();
        crate::support::sorted(lines).join(" ").replace("one ", "")
    };
    sandbox.covrel("collect").succeeds();
    assert_eq!(taken(&sandbox), "");
    sandbox.set("COVREL_KEY", "theirs");
    assert_eq!(taken(&sandbox), "configured ignored_file linked_file variable");

    // A value that is compiled in would show in the fingerprint of its function.
    sandbox
        .write("src/lib.rs", r#"#[test] fn compiled() { std::hint::black_box(env!("ONE_PIN")); }"#);
    sandbox.covrel("run --changed").succeeds();
    assert_eq!(taken(&sandbox), "");
    sandbox.set("COVREL_KEY", "ours");
    assert_eq!(taken(&sandbox), "compiled");
}

#[test]
fn a_file_that_git_ignores_by_any_rule_counts_only_if_it_is_read() {
    let mut sandbox = Sandbox::empty();
    sandbox.write("ws/Cargo.toml", manifest("one")).write("config/git/ignore", ".envrc\nread.txt");
    sandbox.write("ws/src/lib.rs", r#"#[test] fn reads() { std::fs::read("read.txt").unwrap(); }"#);
    sandbox.set("XDG_CONFIG_HOME", sandbox.path("config").to_str().unwrap());
    sandbox
        .write(".gitignore", "target\n*.above")
        .git("init")
        .write(".git/info/exclude", "*.excluded");
    let files = [".envrc", "a.above", "a.excluded", "new/b.above", "new/notes", "read.txt"];
    let write_all = |sandbox: &Sandbox, text| {
        files.iter().for_each(|file| _ = sandbox.write(&format!("ws/{file}"), text));
    };
    sandbox.run_in("ws");
    write_all(&sandbox, "old");
    sandbox.covrel("collect").succeeds();
    write_all(&sandbox, "new");
    let changes = sandbox.covrel("status --format json").succeeds().json()["changes"].take();
    let paths = changes.as_array().unwrap().iter().map(|change| change["path"].as_str().unwrap());
    assert_eq!(paths.collect::<Vec<_>>(), ["new/notes", "read.txt"]);
}

#[test]
fn a_migration_seals_the_digests_of_format_2() {
    let sandbox = Sandbox::of("example");
    sandbox.write("old.db", include_bytes!("../../testdata/stores/format-2.db"));
    // Here is no repository, so git tracks no file.
    let digest =
        format!("{:032x}", u128::from_be_bytes(Md5::digest(sandbox.read("covrel.toml")).into()));
    let has_digest = || String::from_utf8_lossy(&unpacked(&sandbox, "old.db")).contains(&digest);
    assert!(has_digest());
    sandbox.covrel("export --store old.db").succeeds();
    assert!(!has_digest());
}

#[test]
fn a_migration_drops_what_format_1_kept() {
    let sandbox = Sandbox::of("example");
    sandbox.write("old.db", include_bytes!("../../testdata/stores/format-1.db"));
    let texts = json!({ ".cargo/config.toml": format!("registry.token = '{SECRET}'") });
    let texts = zstd::encode_all(texts.to_string().as_bytes(), 1).unwrap();
    let update = "UPDATE facts SET value = ? WHERE name = 'texts'";
    Connection::open(sandbox.path("old.db")).unwrap().execute(update, [texts]).unwrap();
    assert!(holds_secret(&unpacked(&sandbox, "old.db")));
    sandbox.covrel("export --store old.db").succeeds();
    assert!(!holds_secret(&unpacked(&sandbox, "old.db")));
}

#[cfg(unix)]
#[test]
fn a_page_embeds_only_measured_source_whatever_imported_spectra_name() {
    let (sandbox, elsewhere) =
        (Sandbox::library("pub fn shown_in_the_page() {}"), Sandbox::empty());
    sandbox.write(".env", SECRET).write("tests/keys.rs", SECRET);
    elsewhere.write("far.rs", SECRET);
    fs_err::os::unix::fs::symlink("../.env", sandbox.path("src/link.rs")).unwrap();
    let far = elsewhere.path("far.rs").display().to_string();
    let entities =
        ["src/lib.rs", ".env", "tests/keys.rs", "src/link.rs", &far].map(|f| format!("{f}:1"));
    let header = json!({ "covrel_spectra": 1, "entity": "line", "entities": entities });
    let row = json!({ "binary": "one", "test": "a", "covered": [0] });
    sandbox.write("in.jsonl", format!("{header}\n{row}")).covrel("import in.jsonl").succeeds();
    let page = sandbox.covrel("report --format html");
    assert!(page.succeeds().says("src/link.rs").stdout.contains("shown_in_the_page"));
    assert!(!holds_secret(page.stdout.as_bytes()));
}
