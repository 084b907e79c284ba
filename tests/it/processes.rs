//! Tests that end abruptly, fork, start programs or use threads, and the profiles that they leave.

use crate::support::Sandbox;

#[test]
fn counts_are_exact_however_a_test_uses_processes() {
    let sandbox = Sandbox::of("processes");
    sandbox.write(".config/nextest.toml", "profile.default.overrides = [{ filter = 'test(hangs)', slow-timeout = { period = '3s', terminate-after = 1 } }]");
    sandbox.covrel("collect").exits(100).says("4 tests failed").never_says("unknown");
    let counts = [
        ("counts_from_eight_threads", 800_000),
        ("starts_the_program_twenty_times", 20),
        ("kills_its_child", 7),
        ("forks", 6),
        ("hangs", 5),
        ("aborts", 4),
        ("exits_with_an_error", 3),
        ("panics", 2),
        ("panics_as_it_should", 1),
    ];
    let counts = counts.map(|(test, count)| format!("processes::t {test} {count}"));
    assert_eq!(sandbox.who("step"), counts);
    assert_eq!(sandbox.profiles(), Vec::<String>::new());
}

#[test]
fn a_profile_is_removed_while_later_tests_run() {
    let sandbox = Sandbox::with_tests(
        r#"fn own() -> std::path::PathBuf { std::path::Path::new(&std::env::var("LLVM_PROFILE_FILE").unwrap()).with_file_name("") }
        #[test] fn first() { add(1, 1); std::fs::write("target/first", own().to_str().unwrap()).unwrap() }
        #[test] fn second() {
            let first = std::path::PathBuf::from(std::fs::read_to_string("target/first").unwrap());
            assert!(own().exists());
            assert!((0..600).any(|_| { std::thread::sleep(std::time::Duration::from_millis(50)); !first.exists() }));
        }"#,
    );
    sandbox.covrel("collect -j 1").succeeds();
    assert_eq!(sandbox.who("add"), ["one t::first 1"]);
}
