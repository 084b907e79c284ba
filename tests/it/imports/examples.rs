//! The rules on made-up crates, to show that each can fail.

use crate::imports::rules;
use crate::imports::tree::Tree;

/// `main.rs` declares each top-level module that has a file.
fn violations(files: &[(&str, &str)]) -> Vec<String> {
    let tops = files.iter().filter_map(|(file, _)| {
        file.strip_suffix("/mod.rs").or(file.strip_suffix(".rs")).filter(|top| !top.contains('/'))
    });
    let main = String::from_iter(tops.map(|top| format!("mod {top};")));
    let files = [files, &[("main.rs", &main)]].concat();
    let text = |name: &str| Some(files.iter().find(|file| file.0 == name)?.1.to_owned());
    rules::violations(&Tree::read(&text))
}

const NONE: [&str; 0] = [];

#[test]
fn an_upward_import_is_caught_however_it_is_written() {
    for code in [
        "use crate::store::Store;",
        "use crate::{model::A, store::{self as s}};",
        "use {std::fmt, super::store};",
        "fn f() { use crate::store::Kind::*; }",
        "fn f() { super::store::open() }",
        "fn f() { crate::store::open::<u8>() }",
        "fn f() -> Vec<crate::store::Store> {}",
        "fn f() { A { ..crate::store::DEFAULT } }",
        "fn f() { format!(\"{}\", vec![crate::store::NAME]) }",
        "macro_rules! m { () => { $crate::store::open() } }",
        "macro_rules! m { ($f:ident) => { $crate::store::$f() } }",
        "macro_rules! m { () => { use $crate::{store::open}; } }",
        "struct A(pub (crate::store::Store, u8));",
        "#[serde(with = \"crate::store::blob\")] struct A;",
        "mod inner { use super::super::store::Store; }",
        "#[cfg(not(test))] mod real { use crate::store::Store; }",
        "#[cfg(test)] mod tests {} mod real { use crate::store::Store; }",
    ] {
        assert_eq!(
            violations(&[("config.rs", code), ("store.rs", ""), ("model.rs", "")]),
            ["src/config.rs:1: `config` may not import `store`"],
            "{code}"
        );
    }
}

#[test]
fn tests_comments_and_strings_import_nothing() {
    for code in [
        "#[cfg(test)] mod tests { use crate::store::Store; fn f() { println!() } }",
        "#[cfg(test)] #[expect(unused)] pub(crate) mod in_a_file;",
        "/// See [`crate::store::Store`].\nfn f() {} // crate::store::open()",
        "const A: &str = \"crate::store::open()\";",
        "fn f(store: u8) -> u8 { store }",
    ] {
        assert_eq!(violations(&[("config.rs", code), ("store.rs", "")]), NONE, "{code}");
    }
}

#[test]
fn imports_go_down_and_only_leaves_go_sideways() {
    for (from, to, is_allowed) in [
        ("commands", "pipeline", true),
        ("pipeline", "commands", false),
        ("measuring", "selecting", true),
        ("selecting", "probing", false),
        ("probing", "selecting", false),
        ("llvm", "platform", false),
        ("config", "text", true),
        ("model", "config", false),
        ("events", "model", true),
    ] {
        let code = format!("use crate::{to}::A;");
        let found = violations(&[(&format!("{from}.rs"), &code), (&format!("{to}.rs"), "")]);
        assert_eq!(found.is_empty(), is_allowed, "{from} to {to}: {found:?}");
    }
}

#[test]
fn a_module_without_a_layer_is_caught() {
    let found = violations(&[("utils.rs", "")]);
    assert!(matches!(&found[..], [only] if only.starts_with("`utils` has no layer")), "{found:?}");
}

#[test]
fn only_operations_may_probe() {
    let probes = "use crate::probing::Driver;";
    assert_eq!(
        violations(&[
            ("measuring/mod.rs", "mod scope { mod operations; mod reach; }"),
            ("measuring/scope/operations.rs", probes),
            ("measuring/scope/reach.rs", probes),
            ("probing.rs", ""),
        ]),
        ["src/measuring/scope/reach.rs:1: \
          in `measuring`, only `measuring::scope::operations` may import `probing`"]
    );
}

#[test]
fn a_cycle_of_siblings_is_shown_with_each_place() {
    let with_c = |c| {
        violations(&[
            ("store/mod.rs", "mod a; mod b; mod c;"),
            ("store/a.rs", "use super::b::B;"),
            ("store/b.rs", "mod deep;"),
            ("store/b/deep.rs", "\nuse crate::store::c::C;"),
            ("store/c.rs", c),
        ])
    };
    assert_eq!(with_c(""), NONE);
    assert_eq!(
        with_c("\n\nfn f() { assert!(super::a::holds()) }"),
        ["a cycle:
  src/store/a.rs:1: `store::a` imports `store::b`
  src/store/b/deep.rs:2: `store::b` imports `store::c`
  src/store/c.rs:3: `store::c` imports `store::a`"]
    );
}

#[test]
fn a_cycle_through_a_re_export_is_caught() {
    for (parent, b) in [
        ("pub use a::A;", "use super::A;"),
        ("use self::a::{Other as A};", "use crate::store::A;"),
        ("pub use a::A;", "use crate::store as parent; fn f() { parent::A::new() }"),
    ] {
        assert_eq!(
            violations(&[
                ("store/mod.rs", &format!("mod a; mod b; pub use b::B; {parent}")),
                ("store/a.rs", "use super::B;"),
                ("store/b.rs", b),
            ]),
            ["a cycle:
  src/store/a.rs:1: `store::a` imports `store::b`
  src/store/b.rs:1: `store::b` imports `store::a`"],
            "{parent} {b}"
        );
    }
}

#[test]
fn a_cycle_of_leaves_is_caught() {
    assert_eq!(
        violations(&[("error.rs", "use crate::text;"), ("text.rs", "use crate::error::Error;")]),
        ["a cycle:
  src/error.rs:1: `error` imports `text`
  src/text.rs:1: `text` imports `error`"]
    );
}

#[test]
fn a_parent_and_its_child_may_import_each_other() {
    let parent = "mod a; use a::A; use glob::glob; pub struct Store;";
    let files = [("store/mod.rs", parent), ("store/a.rs", "use super::{Store, glob};")];
    assert_eq!(violations(&files), NONE);
}

#[test]
fn a_re_export_does_not_hide_an_upward_import() {
    assert_eq!(
        violations(&[
            ("config.rs", "use crate::store::Test;"),
            ("store.rs", "pub use crate::model::Test;"),
            ("model.rs", ""),
        ]),
        ["src/config.rs:1: `config` may not import `store`"]
    );
}

#[test]
fn a_glob_of_our_own_module_is_refused() {
    assert_eq!(
        violations(&[("store.rs", "mod a { use super::Kind::*; }\nmod b { use super::*; }")]),
        ["src/store.rs:2: name what is imported from a module of ours, without `*`"]
    );
}

#[test]
fn clap_stays_in_commands_but_for_value_enums() {
    for (code, is_allowed) in [
        ("#[derive(Clone, clap::ValueEnum)] enum A {}", true),
        ("use clap::ValueEnum; #[derive(ValueEnum)] enum A {}", true),
        ("use clap::ValueEnum;", false),
        ("#[derive(clap::Args)] struct A;", false),
        ("fn f() -> ::clap::Command {}", false),
        ("use clap_complete::Shell;", false),
    ] {
        assert_eq!(violations(&[("model.rs", code)]).is_empty(), is_allowed, "{code}");
        assert_eq!(violations(&[("commands.rs", code)]), NONE, "{code}");
    }
}

#[test]
fn only_the_reporter_and_the_output_print() {
    for (code, prints) in [
        ("fn f() { println!(\"a\") }", true),
        ("fn f() { std::eprint!(\"a\") }", true),
        ("use std::io::{self, Write}; fn f() { io::stdout().flush() }", true),
        ("use std::io::stderr;", true),
        ("fn f() { anstream::stdout() }", true),
        ("fn f() { anstream::adapter::strip_str(a) }", false),
        ("fn f() { command.stdout(a); process::stdout(b); print(c) }", false),
    ] {
        let inside = |name| violations(&[("commands.rs", &format!("mod {name} {{ {code} }}"))]);
        assert_eq!(inside("run").len(), usize::from(prints), "{code}");
        assert_eq!([inside("reporter"), inside("output")], [NONE, NONE], "{code}");
    }
}

#[test]
fn only_platform_asks_for_the_system() {
    for (code, asks) in [
        ("#[cfg(unix)] fn f() {}", true),
        ("#![cfg(not(any(test, windows)))]", true),
        ("#[cfg_attr(target_os = \"linux\", inline)] fn f() {}", true),
        ("fn f() { if cfg!(windows) {} }", true),
        ("#[cfg(debug_assertions)] fn f() { a.windows(2) }", false),
    ] {
        assert_eq!(violations(&[("store.rs", code)]).len(), usize::from(asks), "{code}");
        assert_eq!(violations(&[("platform.rs", code)]), NONE, "{code}");
    }
}

#[test]
fn each_platforms_file_is_read() {
    let parent = r#"#[cfg_attr(unix, path = "a.rs")] #[cfg_attr(windows, path = "b.rs")] mod os;"#;
    assert_eq!(
        violations(&[
            ("platform/mod.rs", parent),
            ("platform/a.rs", ""),
            ("platform/b.rs", "use crate::store::Store;"),
            ("store.rs", ""),
        ]),
        ["src/platform/b.rs:1: `platform` may not import `store`"]
    );
}
