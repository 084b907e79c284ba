//! What must not get into a store, an archive, a report or a log.

use rusqlite::Connection;
use rusqlite::types::Value;
use serde_json::json;

use crate::support::Sandbox;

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
                if let Value::Blob(blob) = row.get(column).unwrap() {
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
