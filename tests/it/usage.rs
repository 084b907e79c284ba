//! What learned usage does to orders, partitions, scopes and `evaluate`, on imported spectra.

use serde_json::Value;

use crate::support::Sandbox;

const FILE: &str = "covrel-usage.json";

/// Each test has lines of its own. Use has run only that of `small`.
fn learned() -> Sandbox {
    let tests: [(_, _, &[_]); 3] =
        [("a big::x", 1.0, &[0, 1, 2]), ("a mid::x", 1.0, &[3, 4]), ("a small::x", 1.0, &[5])];
    let sandbox = Sandbox::imported(7, &tests);
    sandbox.write("small.info", lcov(6, 30)).write("mid.info", lcov(4, 3000));
    sandbox.covrel("learn small.info").succeeds().says("1 of the 1 line that ran, in 1 of 1 file");
    sandbox
}

fn lcov(line: u32, count: u32) -> String {
    format!("SF:/ci/a/src/lib.rs\nDA:{line},{count}\nend_of_record\n")
}

/// The first letter of each test, in order.
fn order(sandbox: &Sandbox, flags: &str) -> String {
    let tests = sandbox.covrel(&format!("order --format list {flags}")).succeeds().lines();
    tests.iter().map(|test| &test[2..3]).collect()
}

/// Each partition's usage, in percent.
fn usages(order: &Value) -> Vec<f64> {
    let partitions = order["summary"]["partitions"].as_array().unwrap().iter();
    partitions.map(|one| (one["usage"].as_f64().unwrap() * 100.0).round()).collect()
}

#[test]
fn risk_goes_by_the_usage_and_says_so() {
    let sandbox = learned();
    assert_eq!([order(&sandbox, ""), order(&sandbox, "--no-usage")], ["sbm", "bms"]);
    let json = sandbox.covrel("order --format json").succeeds().says(FILE).json();
    assert_eq!(json["tests"][0]["why"], "adds 1 line; runs 100.0% of the code in real use");
    assert_eq!([&json["tests"][0]["usage"], &json["tests"][1]["usage"]], [1.0, 0.0]);
    sandbox.covrel("order --usage other.json").exits(2).says("`other.json` does not exist");
    sandbox.write(FILE, "{").covrel("order").exits(2).says("cannot read the usage");
    assert_eq!(order(&sandbox, "--no-usage"), "bms");
}

#[test]
fn recordings_add_up_unless_they_have_weights() {
    let sandbox = learned();
    sandbox.covrel("learn --add mid.info").succeeds();
    let added = sandbox.read(FILE);
    sandbox.covrel("learn mid.info small.info").succeeds();
    assert_eq!((sandbox.read(FILE), &*order(&sandbox, "")), (added, "msb"));
    sandbox.covrel("learn mid.info small.info --weight 1,9").succeeds();
    assert_eq!(order(&sandbox, ""), "smb");
}

#[test]
fn a_refused_recording_leaves_the_usage_as_it_was() {
    let sandbox = learned();
    let before = sandbox.read(FILE);
    sandbox
        .write("other.info", lcov(1, 1).replace("lib.rs", "x.rs"))
        .write("idle.info", lcov(1, 0));
    for (args, cause) in [
        ("mid.info other.info", "`other.info` matches nothing in this code"),
        ("idle.info", "none of this code ran"),
        ("mid.info --weight 1,2", "2 weights for 1 recording"),
        ("mid.info --weight 0", "expected a number above 0"),
        ("target", "is a directory"),
        (FILE, "is both a recording and the output"),
        ("--check", "is by line"),
    ] {
        sandbox.covrel(&format!("learn {args}")).exits(2).says(cause);
    }
    assert_eq!(sandbox.read(FILE), before);
}

#[test]
fn partitions_are_fitted_unless_their_usage_is_written() {
    let sandbox = learned();
    let operational = || sandbox.covrel("order --strategy operational --format json");
    assert_eq!(usages(&operational().succeeds().json()), [0.0, 0.0, 99.0]);

    let bare = "[partitions.small]\ntests = 'test(small)'\n[partitions.rest]\ntests = 'all()'\n";
    sandbox.write("covrel.toml", bare);
    assert_eq!(usages(&operational().succeeds().never_says("warning").json()), [99.0, 1.0]);
    sandbox.covrel("order --no-usage").exits(2).says("has no `usage`, and none is learned");

    sandbox.write("covrel.toml", bare.replace("tests", "usage = 1\ntests"));
    let ran = operational();
    ran.succeeds().says("small: 50.0% written, 99.3% learned");
    assert_eq!(usages(&ran.json()), [50.0, 50.0]);

    sandbox.covrel("init --force").succeeds().says("with the learned usage");
    assert!(sandbox.read("covrel.toml").contains("usage = \"99.3%\""));
    assert_eq!(usages(&operational().succeeds().never_says("warning").json()), [0.0, 0.0, 99.0]);
}

#[test]
fn a_scope_can_be_what_a_usage_executed() {
    let sandbox = learned();
    sandbox.write("more.info", lcov(7, 1)).covrel("learn mid.info more.info -o u.json").succeeds();
    sandbox.write("covrel.toml", "[scopes.used]\nusage = 'u.json'\n[scopes.lost]\nusage = 'no'");
    let report = sandbox.covrel("report --scope used --format json").succeeds().json();
    let relevant = &report["totals"]["line"]["relevant"];
    assert_eq!([&relevant["covered"], &relevant["total"]], [1, 2]);
    assert_eq!(order(&sandbox, "--scope used --budget 1"), "m");
    sandbox.covrel("report --scope lost").exits(2).says("the usage `no` does not exist");
}

#[test]
fn field_lateness_is_scored_by_each_faults_rate() {
    let sandbox = learned();
    sandbox.write("faults.csv", "fault,binary,test\nf,a,small::x\ng,a,big::x\ng,a,mid::x\n");
    let evaluate = |rates: &str, flags: &str| {
        let command = "evaluate --faults faults.csv --field-rates rates.csv --strategy risk";
        sandbox.write("rates.csv", rates).covrel(&format!("{command} {flags}"))
    };
    let scores = |flags: &str| {
        let ran = evaluate("Rate,fault\n25%,g\n0.75,f\n", &format!("--format json {flags}"));
        let json = ran.succeeds().json();
        [&json["strategies"][0]["field_lateness"], &json["field_lateness_by_chance"]]
            .map(|score| (score.as_f64().unwrap() * 100.0).round())
    };
    // By chance, f is found at 2 and g at 4/3.
    assert_eq!([scores(""), scores("--no-usage")], [[125.0, 183.0], [250.0, 183.0]]);
    let text = evaluate("fault,rate\nf,3\ng,1\nh,1\n", "");
    assert!(
        text.succeeds()
            .says("which no test reveals:\n    h")
            .stdout
            .contains("1.2                 0.68")
    );
    for (rates, cause) in [
        ("fault,rate\nf,1\n", "no rate for the fault `g`"),
        ("fault,rate\nf,1\ng,\"0,5\"\n", "row 3 of the table of rates has the rate `0,5`"),
        ("fault,rate\nf,1\nf,2\n", "gives `f` a second rate"),
        ("fault,rate\nf,0\ng,0\n", "has the rate 0"),
    ] {
        evaluate(rates, "").exits(2).says(cause);
    }
}
