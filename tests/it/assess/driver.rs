//! The driver is built and run as the workspace's tests are.

use super::{coupling, with_operation};
use crate::support::{Sandbox, manifest};

#[cfg(target_os = "linux")]
#[test]
fn a_call_runs_as_in_a_test_and_within_limits() {
    let library = r#"pub fn f(x: u8) {
        match x {
            0 => assert!(std::path::Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("src").exists()),
            1 => assert_eq!(std::hint::black_box(255) + x, 0),
            2 => drop(vec![1_u8; 200 << 20]),
            _ => {
                let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
                std::fs::write("child", child.id().to_string()).unwrap();
                child.wait().unwrap();
            }
        }
    }"#;
    let operation =
        "call = 'one::f(x)'\ntimeout = '2s'\nmemory_mib = 100\ninputs.x = { type = 'u8', max = 3 }";
    let sandbox = with_operation(library, operation);
    sandbox.write(
        "Cargo.toml",
        manifest("one") + "[profile.dev.package.one]\noverflow-checks = false",
    );
    let found = sandbox
        .covrel("assess --samples 50 --generations 0 --format json --unconfined")
        .exits(100)
        .json();
    let failures = super::list(&found, "failing_inputs").iter();
    let kinds =
        failures.map(|own| format!("{} {}", own["inputs"]["x"], own["kind"]).replace('"', ""));
    assert_eq!(crate::support::sorted(kinds.collect()), ["2 abort", "3 hang"]);
    let status = fs_err::read_to_string(format!("/proc/{}/stat", sandbox.read("child")));
    assert!(!status.is_ok_and(|status| !status.contains(") Z ")), "the child lives on");
}

#[test]
fn the_users_workspace_applies_and_is_left_alone() {
    let sandbox = Sandbox::empty();
    let root = "[workspace]\nmembers = ['my-app']\nexclude = ['fork']\n[patch.crates-io]\nitoa = { path = 'fork' }\n\
                [profile.dev]\npanic = 'abort'\noverflow-checks = false\n";
    let app = manifest("my-app")
        + "[features]\nextra = []\n[dependencies]\nitoa = '0.1'\n[build-dependencies]\nitoa = '0.1'\n";
    sandbox.write("Cargo.toml", root).write("my-app/Cargo.toml", app);
    sandbox.write("my-app/build.rs", "fn main() { itoa::patched(1); }");
    sandbox.write(
        "my-app/src/lib.rs",
        "#[cfg(feature = \"extra\")]\npub fn f(x: u8) -> u8 { itoa::patched(x) }",
    );
    sandbox
        .write("fork/Cargo.toml", manifest("itoa"))
        .write("fork/src/lib.rs", "pub fn patched(x: u8) -> u8 { x + 200 }");
    let config = "[operations.go]\ncall = 'my_app::f(x)'\ncheck = 'result == itoa::patched(x)'\ninputs.x.type = 'u8'\n\
                  [assess]\npackages = ['my-app', 'itoa']\n";
    sandbox.write("covrel.toml", config);
    let found =
        sandbox.covrel("assess --offline -F extra --samples 99 --format json").succeeds().json();
    assert_eq!([&found["pairs_total"], &found["pairs_covered"]], [2, 2]);
    assert!(!sandbox.path("Cargo.lock").exists());
    sandbox
        .covrel("assess --offline")
        .exits(2)
        .says("cannot find function `f`")
        .says("covrel.toml:2:17");
    sandbox.covrel("assess --offline -F other").exits(2).says("has the feature `other`");
    sandbox.covrel("assess --frozen -F extra").exits(101).says("Cargo.lock");
    sandbox
        .write("fork/src/lib.rs", "broken")
        .covrel("assess --offline")
        .exits(101)
        .says("src/lib.rs:1");
}

const TWO_MODULES: &str = "pub mod a { pub fn f(x: u8) -> u8 { crate::b::g(x / 2) } }
    pub mod b { pub fn g(x: u8) -> u8 { x + 1 } }";
const CALL_OF_A: &str = "call = 'one::a::f(x)'\ninputs.x.type = 'u8'";

#[test]
fn a_build_that_cargo_kept_is_analyzed_as_itself() {
    let sandbox = with_operation(TWO_MODULES, CALL_OF_A);
    sandbox.write("Cargo.toml", manifest("one") + "[features]\nx = []");
    // As a command that was killed leaves it.
    let left = "target/covrel/driver-trace/.scratch-killed/.lock";
    sandbox.write(left, "");
    for flags in ["", "-F x", ""] {
        assert_eq!(coupling(&sandbox, flags), "2 [one::a,one::b]");
    }
    assert!(!sandbox.path(left).exists());
}

#[test]
fn cargos_configuration_applies_but_hides_no_code() {
    let check = r#"check = 'std::env::var("MODE").unwrap() == "on" && one::wrapped(x) < 255'"#;
    let library = format!("{TWO_MODULES} #[cfg(mine)] pub fn wrapped(x: u8) -> u8 {{ x * 2 }}");
    let sandbox = with_operation(&library, &format!("{CALL_OF_A}\n{check}"));
    let root = sandbox.root().canonicalize().unwrap();
    let rest = "[env]\nMODE = 'on'\n[profile.test]\noverflow-checks = false\n\
                [profile.dev.package.'*']\nopt-level = 3";
    let flags = format!(
        "--cfg=mine -Dunsafe_code -Copt-level=2 -Ccodegen-units=4 -Cstrip=symbols -Cprefer-dynamic \
         --remap-path-prefix={}=/elsewhere",
        root.display()
    );
    for flags in ["--cfg=mine", &flags] {
        sandbox.write(".cargo/config.toml", format!("build.rustflags = '{flags}'\n{rest}"));
        assert_eq!(coupling(&sandbox, ""), "2 [one::a,one::b]");
    }
}

#[test]
fn dependencies_are_named_and_built_as_for_a_test() {
    let check = "check = 'odd::more() && one::HAS_OPTIONAL'";
    let library = "pub fn f(x: u8) -> u8 { inner::half(odd::same(x)) }
        pub const HAS_OPTIONAL: bool = cfg!(feature = \"optional\");";
    let sandbox =
        with_operation(library, &format!("call = 'one::f(x)'\n{check}\ninputs.x.type = 'u8'"));
    let root = "[package]\nname = 'one'\nedition.workspace = true\n\
        [dependencies]\ninner.workspace = true\nodd-rs.path = 'vendor/odd'\n\
        optional = { path = 'vendor/optional', optional = true }\n\
        [dev-dependencies]\nodd-rs = { path = 'vendor/odd', features = ['more'] }\n\
        [workspace]\nexclude = ['vendor']\npackage.edition = '2021'\ndependencies.inner.path = 'inner'";
    sandbox.write("Cargo.toml", root).write("inner/Cargo.toml", manifest("inner"));
    sandbox.write("inner/src/lib.rs", "pub fn half(x: u8) -> u8 { x / 2 }");
    sandbox.write(
        "vendor/odd/Cargo.toml",
        manifest("odd-rs") + "[lib]\nname = 'odd'\n[features]\nmore = []",
    );
    sandbox.write(
        "vendor/odd/src/lib.rs",
        "pub fn same<T>(x: T) -> T { x } pub fn more() -> bool { cfg!(feature = \"more\") }",
    );
    sandbox.write("vendor/optional/Cargo.toml", manifest("optional") + "[features]\nf = []");
    sandbox.write("vendor/optional/src/lib.rs", "");
    // `odd` lies inside the root package's directory, but is not measured.
    assert_eq!(coupling(&sandbox, "-F optional/f"), "2 [inner,one]");
}

#[test]
fn a_library_that_a_build_script_made_is_found() {
    let library = "extern \"C\" { fn made() -> u8; } pub fn f(_: u8) -> u8 { unsafe { made() } }";
    let sandbox =
        with_operation(library, "call = 'one::f(x)'\ncheck = 'result == 7'\ninputs.x.type = 'u8'");
    sandbox.write("made.rs", "#[no_mangle] pub extern \"C\" fn made() -> u8 { 7 }");
    let script = r#"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        let mut rustc = std::process::Command::new(std::env::var("RUSTC").unwrap());
        rustc.args(["made.rs", "--crate-type=cdylib", "--out-dir", &out]).status().unwrap();
        println!("cargo:rustc-link-search=native={out}\ncargo:rustc-link-lib=dylib=made");
    }"#;
    assert_eq!(coupling(sandbox.write("build.rs", script), ""), "0 [one]");
}
