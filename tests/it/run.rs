//! How selections reach nextest: through `run`, a filterset, or a configuration file.

use crate::support::{Sandbox, sorted};

const ODD_NAMES: [&str; 10] = [
    "plain",
    "plain::inner",
    "a space",
    "a, b",
    "f(x)",
    "café::naïve",
    "a|b.*",
    "say \"it's\" $HOME",
    "back\\slash/",
    "<&>",
];

/// Two binaries that each have tests of these names.
fn harness(names: impl IntoIterator<Item = impl ToString>) -> Sandbox {
    let sandbox = Sandbox::of("harness");
    sandbox.write(
        "names.txt",
        names.into_iter().map(|name| name.to_string() + "\n").collect::<String>(),
    );
    sandbox
}

/// The tests that have started since the last call, in order.
fn started(sandbox: &Sandbox) -> Vec<String> {
    let log = fs_err::read_to_string(sandbox.path("started.txt")).unwrap_or_default();
    sandbox.write("started.txt", "");
    log.lines().map(str::to_owned).collect()
}

/// Imports spectra in which each test has a line of its own.
fn import(sandbox: &Sandbox) {
    let names = sandbox.read("names.txt");
    let names = names
        .lines()
        .flat_map(|name| ["one", "two"].map(|binary| format!("harness::{binary} {name}")));
    let lines: Vec<_> = names.zip((0..).map(|line| [line])).collect();
    sandbox.import(
        lines.len(),
        &lines.iter().map(|(name, line)| (name.as_str(), 0.01, &line[..])).collect::<Vec<_>>(),
    );
}

#[test]
fn odd_names_reach_nextest_exactly_and_in_order() {
    let sandbox = harness(ODD_NAMES);
    let priorities = "profile.ci = { test-threads = 1, overrides = [{ filter = 'test(plain)', priority = 100 }] }";
    sandbox
        .write(".config/nextest.toml", priorities)
        .covrel("collect")
        .succeeds()
        .never_says("unknown");
    assert_eq!(started(&sandbox).len(), 20);
    let exported = sandbox.covrel("export").succeeds().lines();
    assert_eq!(exported[1..].iter().filter(|row| !row.contains(r#""unknown":true"#)).count(), 20);
    for seed in 0..3 {
        let covrel = |command: &str| {
            sandbox.covrel(&format!("{command} --strategy random --seed {seed} --budget 12 -P ci"))
        };
        let expected = covrel("select --format list").succeeds().lines();
        assert_eq!(expected.len(), 12);
        covrel("run").succeeds();
        assert_eq!(started(&sandbox), expected);
        covrel("select --format nextest-config --output chosen.toml").succeeds();
        sandbox.cargo(&["nextest", "run", "--config-file=chosen.toml", "-P", "ci"]).succeeds();
        assert_eq!(started(&sandbox), expected);
        assert_eq!(
            sandbox.nextest_list(&["-E", covrel("select").succeeds().stdout.trim()]),
            sorted(expected)
        );
    }
}

#[test]
fn an_empty_selection_runs_nothing() {
    let sandbox = harness(["a"]);
    import(&sandbox);
    sandbox.covrel("run --budget 0").succeeds().says("the selection is empty");
    sandbox
        .covrel("select --budget 0 --format nextest-config -o none.toml")
        .succeeds()
        .says("--no-tests=pass");
    sandbox.cargo(&["nextest", "run", "--config-file=none.toml", "--no-tests=pass"]).succeeds();
    sandbox
        .cargo(&["nextest", "run", "-E", &sandbox.covrel("select --budget 0").succeeds().stdout])
        .exits(4);
    assert_eq!(started(&sandbox), [""; 0]);
}

#[test]
fn twenty_thousand_tests_need_the_configuration_file() {
    let sandbox = harness((0..11_000).map(|n| format!("module_{}::case_{n}", n % 7)));
    import(&sandbox);
    let select = |format| {
        sandbox.covrel(&format!("select --strategy random --budget 20000 --format {format}"))
    };
    let filterset = select("filterset");
    assert!(filterset.stdout.len() > 128 * 1024);
    filterset.succeeds().says("too long").says("cargo covrel run").says("--format nextest-config");
    select("nextest-config -o chosen.toml").succeeds().never_says("too long");
    let listed = sandbox.nextest_list(&["--config-file=chosen.toml"]);
    assert_eq!(listed.len(), 20_000);
    assert_eq!(listed, sorted(select("list").succeeds().lines()));
}

#[test]
fn covrel_moves_away_from_the_partition_that_it_sees_failing() {
    let sandbox = harness((0..30).map(|n| format!("t{n}")));
    import(&sandbox);
    let run =
        |flags: &str| sandbox.covrel(&format!("run --strategy covrel --budget 32 -j 1 {flags}"));
    let in_one =
        |tests: &[String]| tests.iter().filter(|test| test.starts_with("harness::one")).count();
    run("").succeeds().says("Batch 4");
    let passing = started(&sandbox);
    assert_eq!(passing.len(), 32);
    assert_eq!(
        passing,
        sandbox.covrel("select --strategy covrel --budget 32 --format list").succeeds().lines()
    );

    sandbox
        .write("failing.txt", (0..30).map(|n| format!("harness::one t{n}\n")).collect::<String>());
    run("").exits(100);
    let failing = started(&sandbox);
    assert_eq!(failing.len(), 32);
    assert!(in_one(&failing) + 5 < in_one(&passing), "{failing:?}");
    run("--max-fail 2").exits(100);
    assert_eq!(in_one(&started(&sandbox)), 2);
}

#[test]
fn a_failure_exits_100_and_a_vanished_test_is_named() {
    let sandbox = harness(["a", "b"]);
    import(&sandbox);
    sandbox.write("names.txt", "a\n").covrel("run").succeeds().says("harness::one b");
    assert_eq!(sorted(started(&sandbox)), ["harness::one a", "harness::two a"]);
    sandbox.write("failing.txt", "harness::two a").covrel("run").exits(100);
    assert!(started(&sandbox).contains(&"harness::two a".to_owned()));
}
