//! `select` and `order`: budgets, formats and the summary.

use crate::support::{Ran, Sandbox, sorted, test_name};

fn four_tests() -> Sandbox {
    Sandbox::imported(
        6,
        &[
            ("a m::big", 8.0, &[0, 1, 2]),
            ("a m::same", 1.0, &[0, 1]),
            ("a n::other", 2.0, &[3]),
            ("b idle", 1.0, &[]),
        ],
    )
}

/// Runs a command with only the store in the target directory, and checks that it built nothing.
#[track_caller]
pub fn from_the_store_alone(sandbox: &Sandbox, args: &str) -> Ran {
    let (aside, target, store) = (Sandbox::empty(), sandbox.path("target"), sandbox.store_bytes());
    fs_err::rename(&target, aside.path("target")).unwrap();
    let ran = sandbox.write("target/covrel/store.db", &store).covrel(args);
    // Every build goes into a directory of its own in there.
    let entries = fs_err::read_dir(target.join("covrel")).unwrap().map(|e| e.unwrap().path());
    let builds = Vec::from_iter(entries.filter(|path| path.is_dir() && !path.ends_with("cache")));
    assert!(builds.is_empty(), "`{args}` made {builds:?}");
    assert!(sandbox.store_bytes() == store, "`{args}` wrote to the store");
    fs_err::remove_dir_all(&target).unwrap();
    fs_err::rename(aside.path("target"), &target).unwrap();
    ran
}

fn select(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    sandbox.covrel(&format!("select --format list {flags}")).succeeds().lines()
}

#[test]
fn the_example_goes_from_nothing_to_nextest_running_the_selection() {
    let sandbox = Sandbox::of("example");
    let first = sandbox.covrel("select --budget 20%");
    first.succeeds().says("Selected 4 of 20 tests (20.0%) by risk").says("arithmetic  70.0%");
    assert_eq!(
        sandbox.nextest_list(&["-E", first.stdout.trim()]),
        sorted(select(&sandbox, "--budget 20%"))
    );
    assert_eq!(
        from_the_store_alone(&sandbox, "select --budget 20%")
            .succeeds()
            .never_says("Building")
            .stdout,
        first.stdout
    );
    assert_eq!(select(&sandbox, "--budget 20%").len(), 4);
    assert_eq!(select(&sandbox, "--budget 100% --lib").len(), 3);
    assert_eq!(select(&sandbox, "--budget 100% --test sh* --test mistakes").len(), 7);
    for flags in ["--lib", "--test sh* --test mistakes"] {
        let listed = sandbox.nextest_list(&Vec::from_iter(flags.split(' ')));
        assert_eq!(sorted(select(&sandbox, &format!("--budget 100% {flags}"))), listed);
    }
}

#[test]
fn each_kind_of_budget_ends_where_it_should() {
    let sandbox = four_tests();
    let greedy = |budget: &str| select(&sandbox, &format!("--strategy greedy-additional {budget}"));
    assert_eq!(greedy(""), ["a m::big", "a n::other"]);
    assert_eq!(greedy("--budget 1"), ["a m::big"]);
    assert_eq!(greedy("--budget 51%"), ["a m::big", "a n::other", "a m::same"]);
    assert_eq!(greedy("--budget 99").len(), 4);
    assert_eq!(greedy("--budget 9s -j 1"), ["a m::big", "a m::same"]);
    assert_eq!(greedy("--budget 8s -j 2").len(), 4);
    assert_eq!(greedy("--budget 3s -j 1"), ["a m::same", "a n::other"]);
    sandbox
        .covrel("select --budget 3s")
        .succeeds()
        .says("more than the whole budget")
        .says("a m::big");
    assert_eq!(sorted(greedy("--budget 3s -j 4")), ["a m::same", "a n::other", "b idle"]);
    sandbox.covrel("select --budget 150%").exits(2).says("from 0 to 100");
    sandbox.covrel("select --budget -1").exits(2).says("`adequate`");
}

#[test]
fn filtersets_narrow_the_suite_that_a_share_is_taken_of() {
    let sandbox = four_tests();
    assert_eq!(select(&sandbox, "--strategy greedy-total --budget 50% -E test(m::)"), ["a m::big"]);
    assert_eq!(select(&sandbox, "--budget 100% -p b"), ["b idle"]);
    sandbox.covrel("select -E package(c)").exits(2).says("invalid filterset");
}

#[test]
fn json_has_the_tests_and_the_summary() {
    let sandbox = four_tests();
    let json = sandbox
        .covrel("select --strategy greedy-total --budget 1 --format json -j 1")
        .succeeds()
        .json();
    assert_eq!((&json["schema"], test_name(&json["tests"][0])), (&1.into(), "a m::big".to_owned()));
    let summary = [
        "tests_total",
        "seconds_selected",
        "seconds_total",
        "entities_selected",
        "entities_covered",
        "entities_total",
    ];
    assert_eq!(
        summary.map(|key| json["summary"][key].as_f64().unwrap()),
        [4.0, 8.0, 12.0, 3.0, 4.0, 6.0]
    );
    assert_eq!(json["summary"]["partitions"][0]["usage"], 0.5);
}

#[test]
fn order_explains_each_place() {
    let sandbox = four_tests();
    assert_eq!(
        sandbox
            .covrel("order --strategy greedy-additional --output out/order.txt")
            .succeeds()
            .stdout,
        ""
    );
    let expected = "\
rank  test        partition  time  why
   1  a m::big    a/m        8.0s  adds 3 lines
   2  a n::other  a/n        2.0s  adds 1 line
   3  a m::same   a/m        1.0s  adds 2 lines on pass 2
   4  b idle      b          1.0s  executes no measured code
";
    assert_eq!(sandbox.read("out/order.txt"), expected);
}

#[test]
fn the_seed_is_the_only_source_of_chance() {
    let sandbox = four_tests();
    let shuffle = |seed| select(&sandbox, &format!("--budget 4 --strategy random --seed {seed}"));
    assert_eq!(shuffle(1), shuffle(1));
    assert!((2..6).any(|seed| shuffle(seed) != shuffle(1)));
}
