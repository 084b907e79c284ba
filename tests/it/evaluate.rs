//! `evaluate`, on imported spectra and with the real cargo-mutants.

use serde_json::{Value, json};

use crate::support::{Sandbox, manifest, sorted};

/// `greedy-additional` runs big, other, same, none. `fastest` runs them in reverse.
fn four_tests() -> Sandbox {
    let sandbox = Sandbox::imported(
        4,
        &[
            ("a m::big", 4.0, &[0, 1, 2]),
            ("a m::none", 1.0, &[]),
            ("a m::same", 2.0, &[0, 1]),
            ("a n::other", 3.0, &[3]),
        ],
    );
    let config = "[partitions.m]\nusage = 3\ntests = 'test(m::)'\n\
                  [partitions.n]\nusage = 7\ntests = 'test(n::)'\n";
    sandbox.write("covrel.toml", config).write("faults.csv", FAULTS);
    sandbox
}

const FAULTS: &str =
    "fault,binary,test\neasy,a,m::big\neasy,a,m::same\ndeep,a,m::same\napart,a,n::other\n";

fn evaluate(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.covrel(&format!("evaluate --format json {flags}")).succeeds().json()
}

fn strategy<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["strategies"].as_array().unwrap().iter().find(|one| one["strategy"] == name).unwrap()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-9, "{value} is not {expected}");
}

#[test]
fn the_figures_are_those_worked_out_by_hand() {
    let flags = "--faults faults.csv --strategy greedy-additional --baseline fastest";
    let report = evaluate(&four_tests(), flags);
    assert_eq!([&report["schema"], &report["tests"], &report["faults"]], [1, 4, 3]);

    // The faults are found at 1, 2 and 3. big fails until 1, other until 2 and same until 3.
    let greedy = strategy(&report, "greedy-additional");
    assert_near(&greedy["lateness"], (0.1 * 1.0 + 0.7 * 2.0 + 0.1 * 3.0) / 0.9);
    assert_near(&greedy["tests_to_last_fault"], 3.0);
    assert_near(&greedy["apfd"], 1.0 - 6.0 / 12.0 + 1.0 / 8.0);
    assert_near(&greedy["apfdc"], (8.0 + 4.5 + 2.0) / 30.0);
    assert_near(&greedy["budgets"][4]["faults"], 2.0);
    let adequate = json!({ "tests": 2.0, "reduction": 0.5, "faults": 2.0, "faults_per_test": 1.0 });
    assert_eq!(greedy["adequate"], adequate);
    for (tests, reliability) in [0.1, 0.2, 0.9, 1.0, 1.0].into_iter().enumerate() {
        assert_near(&greedy["curve"][tests]["reliability"], reliability);
    }

    // same finds two faults at 2, which mends big too. other finds the last at 3.
    assert_near(&strategy(&report, "fastest")["lateness"], (0.2 * 2.0 + 0.7 * 3.0) / 0.9);
    let against = &greedy["against_baseline"];
    assert_eq!(against["lateness"], json!({ "wins": 50, "losses": 0, "ties": 0, "p_value": null }));
    assert_eq!(against["tests_to_last_fault"]["ties"], 50);
    assert_near(&against["checkpoints"][1]["reliability"], 0.9);
    assert_near(&against["checkpoints"][1]["baseline_reliability"], 0.3);
    assert_near(&report["by_chance"][2]["share"], (0.5 + 0.25 + 0.25) / 3.0);
}

#[test]
fn hard_and_filtered_faults_are_left_out() {
    let sandbox = four_tests();
    assert_eq!(evaluate(&sandbox, "--faults faults.csv --hard")["faults"], 2);
    let filtered = sandbox.covrel("evaluate --faults faults.csv -E test(m::) --format json");
    filtered.succeeds().says("leaving out 1 fault that none of the chosen tests reveals");
    assert_eq!([&filtered.json()["tests"], &filtered.json()["faults"]], [3, 2]);
    sandbox
        .covrel("evaluate --faults faults.csv -E test(none)")
        .exits(2)
        .says("among those chosen");
    sandbox
        .covrel("evaluate --faults faults.csv -E test(big) --hard")
        .exits(2)
        .says("no fault is hard");
}

#[test]
fn a_scope_decides_what_counts_as_coverage() {
    let sandbox = Sandbox::empty();
    let entities = ["src/lib.rs:1", "src/lib.rs:2", "src/debug.rs:1", "src/debug.rs:2"];
    let header = json!({ "covrel_spectra": 1, "entity": "line", "entities": entities });
    let row = |test, covered: &[u8]| json!({ "binary": "a", "test": test, "covered": covered });
    let rows = [header, row("big", &[0, 1, 2]), row("debug", &[3]), row("lean", &[0, 1])];
    sandbox.write("spectra.jsonl", rows.map(|row| row.to_string()).join("\n"));
    sandbox.covrel("import spectra.jsonl").succeeds();
    sandbox.write("covrel.toml", "[scopes.core]\nexclude = ['src/debug.rs']");
    sandbox.write("faults.csv", "fault,binary,test\nf,a,lean\n");
    let figures = |report: &Value, name| {
        let one = strategy(report, name);
        [&one["tests_to_last_fault"], &one["adequate"]["tests"]].map(|n| n.as_f64().unwrap())
    };

    // big, debug, lean.
    let whole = evaluate(&sandbox, "--faults faults.csv");
    assert_eq!(figures(&whole, "greedy-additional"), [3.0, 2.0]);
    assert!(!whole.to_string().contains("relevant"));
    // In scope, big and lean are equal, and debug adds nothing. `relevant` starts with lean.
    let scoped = evaluate(&sandbox, "--faults faults.csv --scope core");
    assert_eq!(figures(&scoped, "greedy-additional"), [2.0, 1.0]);
    assert_eq!(figures(&scoped, "relevant"), [1.0, 1.0]);
    sandbox.covrel("evaluate --faults faults.csv --scope cor").exits(2).says("`core`");
}

#[test]
fn copies_of_one_result_get_no_p_value() {
    // `greedy-total` is seeded, but meets no tie here; and neither strategy reads the profile.
    let flags = "--faults faults.csv --strategy greedy-total --baseline fastest";
    for repeated in ["--repetitions 20", "--random-profiles 20"] {
        let report = evaluate(&four_tests(), &format!("{flags} {repeated}"));
        let record = &strategy(&report, "greedy-total")["against_baseline"]["apfd"];
        assert_eq!(*record, json!({ "wins": 20, "losses": 0, "ties": 0, "p_value": null }));
    }
}

/// 60 tests in three modules, and a fault for each seventh test.
fn sixty_tests() -> Sandbox {
    let rows: Vec<_> = (0..60)
        .map(|n| (format!("a m{}::t{n:02}", n % 3), [n % 7, 7 + n % 11, 18 + n / 4]))
        .collect();
    let tests = rows.iter().map(|(name, covered)| (name.as_str(), 1.0, &covered[..]));
    let sandbox = Sandbox::imported(40, &Vec::from_iter(tests));
    let faults =
        rows.iter().step_by(7).map(|(name, _)| format!("{name},{}\n", name.replace(' ', ",")));
    sandbox.write("faults.csv", format!("fault,binary,test\n{}", String::from_iter(faults)));
    sandbox
}

#[test]
fn a_repetition_replays_the_order_of_its_seed() {
    let sandbox = sixty_tests();
    let report = evaluate(&sandbox, "--faults faults.csv --seed 5 --repetitions 2");
    for name in ["risk", "operational", "greedy-total", "greedy-additional", "random"] {
        let flags = format!("select --budget 100% --format list --seed 6 --strategy {name}");
        let (order, faults) =
            (sandbox.covrel(&flags).succeeds().lines(), sandbox.read("faults.csv"));
        let last = order.iter().rposition(|test| faults.contains(test)).unwrap() + 1;
        assert_near(&strategy(&report, name)["repetitions"][1]["tests_to_last_fault"], last as f64);
    }
}

#[test]
fn figures_do_not_depend_on_the_number_of_cores() {
    let mut sandbox = sixty_tests();
    let [one, many] = ["1", "7"].map(|threads| {
        sandbox.set("RAYON_NUM_THREADS", threads);
        evaluate(&sandbox, "--faults faults.csv --random-profiles 20")
    });
    assert_eq!(one, many);
    let risk = strategy(&one, "risk");
    assert_ne!(risk["repetitions"][0]["lateness"], risk["repetitions"][1]["lateness"]);
    assert!(risk["against_baseline"]["lateness"]["p_value"].is_f64());
    let lateness = |name| {
        let repetitions = strategy(&one, name)["repetitions"].as_array().unwrap().iter();
        repetitions.map(|repetition| repetition["lateness"].as_f64().unwrap())
    };
    assert_near(&risk["lateness"], lateness("risk").sum::<f64>() / 20.0);
    let wins = lateness("risk").zip(lateness("operational")).filter(|(own, other)| own < other);
    assert_eq!(risk["against_baseline"]["lateness"]["wins"], wins.count());
}

#[test]
fn text_and_page_show_curves_and_one_conclusion() {
    let sandbox = four_tests();
    let flags = "evaluate --faults faults.csv --strategy greedy-additional --baseline fastest";
    let conclusion = "With a 10% budget (1 of 4 tests), greedy-additional catches 33.3% of the 3 faults \
                      that the whole suite catches, against 33.3% for a random 10%.";
    let lines = sandbox.covrel(flags).succeeds().lines();
    assert_eq!(lines.last().unwrap(), conclusion);
    // `fastest` starts with the test that catches nothing, so its figure is not that of chance.
    let fastest =
        sandbox.covrel("evaluate --faults faults.csv --strategy fastest --baseline fastest");
    let expected = conclusion.replace("greedy-additional catches 33.3%", "fastest catches 0.0%");
    assert_eq!(fastest.succeeds().lines().last(), Some(&expected));
    let row = lines.iter().find(|line| line.starts_with("greedy-additional")).unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace())[1..],
        ["2.0", "0.72", "3.0", "0.625", "0.483"]
    );
    let top = lines.iter().find(|line| line.starts_with("1.000 |")).unwrap();
    assert_eq!(top[7..].trim_start(), "#");

    sandbox.covrel(&format!("{flags} --format html -o page.html")).succeeds().says(conclusion);
    let page = sandbox.read("page.html");
    assert!(page.contains(conclusion) && page.contains(">0.625</td>"));
    // Two strategies, in two plots and their keys.
    assert_eq!(page.matches("<polyline").count(), 8);
}

#[test]
fn a_matrix_reads_the_same_as_a_spreadsheet_saves_it() {
    let sandbox = four_tests();
    let expected = evaluate(&sandbox, "--faults faults.csv");
    let variants = [
        format!("\u{feff}{}", FAULTS.replace('\n', "\r\n\r\n,,\r\n")),
        FAULTS.replace('\n', ",\r").replace("fault,binary", "Fault, Binary "),
        FAULTS.replace("easy", "\"easy, \"\"very\"\"\"") + "deep,a,m::same",
        FAULTS.replace("easy", "déjà").trim_end().to_owned(),
        FAULTS.replace("easy", "de\u{301}ja\u{300}"),
        FAULTS.replace("test\n", "test,note\n").replace("other\n", "other,\"two\nlines\""),
    ];
    for variant in variants {
        sandbox.write("saved.csv", &variant);
        let ran = sandbox.covrel("evaluate --format json --faults saved.csv");
        assert_eq!(ran.succeeds().never_says("warning").json(), expected, "{variant:?}");
    }
    for (one, other, cause) in [("Easy", "easy", "only in case"), ("é", "e\u{301}", "an accent")] {
        sandbox.write("saved.csv", FAULTS.replacen("easy", one, 1).replace("easy", other));
        let ran = sandbox.covrel("evaluate --faults saved.csv --format json");
        assert_eq!(ran.succeeds().says(cause).says("as two faults").json()["faults"], 4);
    }
}

#[test]
fn a_matrix_reads_the_same_as_spreadsheets_save_it() {
    let sandbox = four_tests();
    let result = |matrix: String| {
        sandbox.write("saved.csv", matrix);
        sandbox
            .covrel("evaluate --faults saved.csv --strategy risk --format json")
            .succeeds()
            .json()
    };
    let clean = result(FAULTS.to_owned());
    for (title, separator) in
        [("", ";"), ("sep=\t\n", "\t"), ("Faults, so far\n\n", ","), ("A;B\n", ";")]
    {
        assert_eq!(
            result(title.to_owned() + &FAULTS.replace(',', separator)),
            clean,
            "{separator}"
        );
    }
}

#[test]
fn a_wrong_matrix_names_its_row() {
    let sandbox = four_tests();
    let unknown = FAULTS.replace("n::other", "n::otter");
    let cases = [
        (unknown.clone(), "row 5 of the fault matrix names the test `a n::otter`"),
        (unknown.replace('\n', "\r\n\r\n"), "row 9 of"),
        (unknown, "the nearest are `a n::other`"),
        (FAULTS.replace("binary", "crate"), "row 1 of the fault matrix should be the header"),
        (FAULTS.replace("binary", "fault"), "has two columns `fault`"),
        (FAULTS.replace("deep", "deep,er"), "row 4 of the fault matrix has more cells"),
        (FAULTS.replace("deep", ""), "row 4 of the fault matrix has no `fault`"),
        (FAULTS.replace("other", "cafe\u{301}"), "an accent as a character of its own"),
        (
            FAULTS.replace("test\n", "test,note\n").replace("big", "big,\"open"),
            "row 2 of the fault matrix opens a double quote",
        ),
        ("fault,binary,test\n".to_owned(), "has no row after its header"),
        (String::new(), "is empty"),
    ];
    for (matrix, message) in cases {
        sandbox
            .write("wrong.csv", matrix)
            .covrel("evaluate --faults wrong.csv")
            .exits(2)
            .says(message);
    }
    sandbox.covrel("evaluate --faults absent.csv").exits(2).says("absent.csv");
    sandbox.covrel("evaluate --mutants absent").exits(2).says("no `outcomes.json` in `absent`");
    sandbox.covrel("evaluate --faults faults.csv --random-profiles 0").exits(2);
    sandbox.covrel("evaluate").exits(2).says("--faults");
}

/// Four mutants. Two tests catch `yes` being false, one catches `one` being 0, and two are missed.
fn mutable() -> Sandbox {
    let sandbox = Sandbox::library(
        "pub fn one() -> u8 { 1 }\npub fn yes(flag: bool) -> bool { flag }\n\
         pub fn unused() { println!() }\n\
         #[test] fn is_yes() { assert!(yes(true)) }\n#[test] fn idle() {}\n",
    );
    sandbox
        .write("tests/out.rs", "#[test] fn both() { assert!(one::yes(true) && one::one() == 1) }");
    let config = "examine_re = ['one|yes|unused']\nadditional_cargo_test_args = ['--no-fail-fast']";
    sandbox.write(".cargo/mutants.toml", config);
    sandbox
}

/// Makes the test `idle` log the source that it runs against, wherever the workspace is copied.
fn log_mutants(sandbox: &Sandbox) {
    let log = sandbox.write("target/sources.log", "").path("target/sources.log");
    let idle = format!(
        r#"fn idle() {{
            let mut log = std::fs::File::options().append(true).open({log:?}).unwrap();
            std::io::Write::write_all(&mut log, include_bytes!("lib.rs")).unwrap();
        }}"#
    );
    sandbox.edit("src/lib.rs", "fn idle() {}", &idle);
}

/// The replacement in each mutant that the tests have run against so far, sorted.
fn tested_mutants(sandbox: &Sandbox) -> Vec<String> {
    let log = sandbox.read("target/sources.log");
    let changed = log.lines().filter_map(|line| line.split_once("/* ~ changed by cargo-mutants"));
    sorted(changed.map(|(code, _)| code.split_whitespace().last().unwrap().to_owned()).collect())
}

#[test]
fn mutants_are_sampled_and_never_tested_twice() {
    let (sandbox, each_once) = (mutable(), ["()", "0", "false", "true"]);
    log_mutants(&sandbox);
    sandbox
        .covrel("evaluate --mutants --sample 2")
        .says("Sampled 2 of 4 mutants; 0 already tested");
    assert_eq!(tested_mutants(&sandbox).len(), 2);
    let all = sandbox.covrel("evaluate --mutants --hard --format json");
    all.succeeds().says("4 of 4 mutants; 2 already tested").says("Found 2 mutants to test");
    assert_eq!(tested_mutants(&sandbox), each_once);
    let census = json!({ "caught": 2, "missed": 2, "unviable": 0, "unfinished": 0 });
    assert_eq!([&all.json()["mutants"], &all.json()["faults"]], [&census, &json!(1)]);

    let again = sandbox.covrel("evaluate --mutants");
    again.succeeds().says("4 already tested").never_says("to test");
    assert_eq!(tested_mutants(&sandbox), each_once);
    assert!(again.stdout.ends_with("catches 100.0% of the 2 mutants that the whole suite catches, against 50.0% for a random 10%.\n"));
    crate::manual::check_quoted_conclusion(again.lines().last().unwrap());
    sandbox.edit("tests/out.rs", "== 1", "> 0");
    sandbox.covrel("evaluate --mutants --sample 1").says("0 already tested");
    assert_eq!(tested_mutants(&sandbox).len(), 5);
}

#[test]
fn a_mutants_out_is_read_only_if_every_test_ran() {
    let sandbox = mutable();
    let mutate = |flags: &str| {
        let flags =
            format!("mutants --no-config --in-place --baseline=skip --re=yes.*false {flags}");
        sandbox.cargo(&Vec::from_iter(flags.split_whitespace())).succeeds();
        sandbox.covrel("evaluate --mutants mutants.out --format json")
    };
    for flags in ["--test-tool=nextest -- --test-threads=1", ""] {
        mutate(flags).exits(2).says("stopped at its first failure").says("--no-fail-fast");
    }
    for flags in [
        "--test-tool=nextest --cargo-test-arg=--no-fail-fast -- --color=always",
        "-- --no-fail-fast",
    ] {
        // Two of the three tests catch it.
        assert_near(&mutate(flags).succeeds().json()["by_chance"][2]["share"], 2.0 / 3.0);
    }
}

#[test]
fn a_test_that_already_fails_ends_the_run_or_catches_nothing() {
    let sandbox = Sandbox::library(
        "pub fn yes() -> bool { true }\npub fn untested() { yes(); }\n#[test] fn is_yes() { assert!(yes()) }",
    );
    sandbox.write("Cargo.toml", manifest("one") + "[workspace]\nmembers = ['two']");
    sandbox.write("two/Cargo.toml", manifest("two"));
    sandbox.write("two/src/lib.rs", "#[test] fn broken() { panic!() }");
    sandbox.write(".cargo/mutants.toml", "additional_cargo_test_args = ['--lib']");
    let ran = sandbox.covrel("evaluate --mutants --workspace");
    ran.exits(100).says("before any mutation").says("will seem to catch nothing");
    assert_eq!(ran.stdout, "");

    let flags = "mutants --in-place --test-workspace=true --cargo-test-arg=--no-fail-fast";
    sandbox.cargo(&Vec::from_iter(flags.split(' '))).succeeds();
    let read = sandbox.covrel("evaluate --mutants mutants.out --workspace --format json");
    read.succeeds().says("so they catch no mutant:\n    two broken");
    let census = json!({ "caught": 1, "missed": 1, "unviable": 0, "unfinished": 0 });
    assert_eq!(read.json()["mutants"], census);
    assert_near(&read.json()["by_chance"][2]["share"], 0.5);

    let some = sandbox.covrel("evaluate --mutants mutants.out --workspace -E test(is_yes)");
    assert!(some.succeeds().stdout.contains("1 mutant that the chosen tests catch,"), "{some:?}");
    assert!(!some.stdout.contains("whole suite"));
}
