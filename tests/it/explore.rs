//! `explore`, and scopes with `operations`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::html::in_browser;
use crate::select::from_the_store_alone;
use crate::support::{Sandbox, manifest};

/// Long enough for any machine. These searches end by themselves.
const AMPLE: &str = "--time 10m";

fn items<'a>(result: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    result[key].as_array().unwrap().iter()
}

/// Holds the verdict on each line of src/lib.rs against the word in its comment.
#[track_caller]
fn check_marked_lines(sandbox: &Sandbox, result: &Value, rules: &[(&str, &[&str])]) {
    for (word, allowed) in rules {
        let source = sandbox.read("src/lib.rs");
        let marked =
            (1..).zip(source.lines()).filter(|(_, line)| line.ends_with(&format!("// {word}")));
        let marked = Vec::from_iter(marked);
        assert!(!marked.is_empty(), "no line is marked {word}");
        for (number, line) in marked {
            let verdict = verdict(result, number);
            assert!(allowed.contains(&verdict), "{verdict}: {line}\n{:#}", result["operations"]);
        }
    }
}

fn verdict(result: &Value, line: usize) -> &str {
    let entity = items(result, "entities").find(|e| e["name"] == format!("src/lib.rs:{line}"));
    entity.unwrap()["verdict"].as_str().unwrap()
}

fn relevant_lines(sandbox: &Sandbox, scope: &str) -> Value {
    let report = sandbox.covrel(&format!("report --scope {scope} --format json"));
    report.succeeds().json()["totals"]["line"]["relevant"].take()
}

#[test]
fn the_papers_triangle_gets_its_missing_test() {
    let sandbox = Sandbox::of("triangle");
    let report = sandbox.covrel("report --scope gui --format json");
    let lines = &report.succeeds().says("Exploring").json()["totals"]["line"];
    assert_eq!(lines["traditional"], json!({ "covered": 7, "total": 9 }));
    assert_eq!(lines["relevant"], json!({ "covered": 7, "total": 8 }));
    assert_eq!(lines["unknown"]["total"], 0);
    let lock_file = sandbox.read("Cargo.lock");

    let result = sandbox.covrel("explore gui --entity line --format json").succeeds().json();
    assert_eq!(verdict(&result, 13), "unreachable");
    let equilateral = json!({ "a": 60, "b": 60, "c": 60 });
    assert_eq!(Vec::from_iter(items(&result, "suggestions").map(|s| &s["inputs"])), [&equilateral]);
    let line = items(&result, "entities").find(|entity| entity["name"] == "src/lib.rs:6").unwrap();
    assert_eq!((&line["covered"], &line["witness"]["inputs"]), (&json!(false), &equilateral));
    from_the_store_alone(&sandbox, "select --scope gui").succeeds().never_says("the driver");

    sandbox.covrel("explore gui --output tests/suggested.rs").succeeds();
    assert!(sandbox.read("tests/suggested.rs").contains("REVIEW"));
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("report --scope gui --fail-under 100").succeeds().never_says("Exploring");
    assert_eq!(relevant_lines(&sandbox, "gui"), json!({ "covered": 8, "total": 8 }));
    assert_eq!(sandbox.read("Cargo.lock"), lock_file);

    sandbox.edit("covrel.toml", "== 180", "<= 180");
    assert_eq!(relevant_lines(&sandbox, "gui"), json!({ "covered": 8, "total": 9 }));
}

#[test]
fn a_scope_is_of_the_code_as_it_stands_after_an_edit() {
    let sandbox = Sandbox::of("triangle");
    sandbox.covrel("collect").succeeds();
    sandbox.edit("src/lib.rs", "pub fn", "\n\npub fn");
    let report = sandbox.covrel("report --scope gui --format json");
    let lines = &report.succeeds().json()["totals"]["line"];
    assert_eq!((&lines["relevant"]["total"], &lines["unknown"]["total"]), (&json!(8), &json!(0)));
}

#[test]
fn branches_are_decided_too() {
    let result = Sandbox::of("triangle")
        .covrel("explore gui --entity branch --format json")
        .succeeds()
        .json();
    assert_eq!(
        result["totals"]["branch"],
        json!({ "witnessed": 11, "unreachable": 1, "unknown": 0 })
    );
    assert_eq!(result["suggestions"][0]["adds"], json!(["src/lib.rs:5:22-5:28 true"]));
}

#[test]
fn guards_that_chance_does_not_pass_are_witnessed() {
    let sandbox = Sandbox::of("guards");
    let result = sandbox
        .covrel(&format!("explore all --entity line --format json {AMPLE}"))
        .succeeds()
        .json();
    check_marked_lines(
        &sandbox,
        &result,
        &[("found", &["witnessed"]), ("never", &["unreachable"])],
    );
    let inputs =
        Vec::from_iter(items(&result, "suggestions").map(|suggestion| &suggestion["inputs"]));
    assert!(inputs.iter().any(|inputs| inputs["x"] == 142_856));
    assert!(inputs.iter().any(|inputs| inputs["tag"] == json!(b"RIFF")));
}

#[test]
fn ordinary_rust_is_decided_and_the_suggestions_cover_it() {
    let sandbox = Sandbox::of("language");
    let result = sandbox
        .covrel(&format!("explore all --entity line --format json {AMPLE}"))
        .succeeds()
        .json();
    check_marked_lines(
        &sandbox,
        &result,
        &[("found", &["witnessed"]), ("never", &["unreachable"])],
    );
    assert_eq!(result["totals"]["region"]["unknown"], 0);
    assert_eq!(
        items(&result, "operations").count(),
        sandbox.read("covrel.toml").matches("call = ").count()
    );
    for runs in items(&result, "operations").map(|operation| &operation["runs"]) {
        assert_eq!(runs["confirmed"], runs["interpreted"]);
        assert!(runs["interpreted"].as_u64().unwrap() > 0);
    }

    let tests =
        items(&result, "suggestions").map(|suggestion| suggestion["test"].as_str().unwrap());
    sandbox
        .write("tests/suggested.rs", format!("#![deny(warnings)]\n{}", String::from_iter(tests)));
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("report --scope all --fail-under 100").succeeds().never_says("Exploring");
}

#[test]
fn what_cannot_be_decided_is_never_unreachable() {
    let sandbox = Sandbox::of("obstacles");
    let reaches_an_unknown_line = r#"#[test] fn sets_the_variable() {
        unsafe { std::env::set_var("OBSTACLES_MODE", "on") };
        assert!(obstacles::environment());
    }"#;
    sandbox.write("tests/variable.rs", reaches_an_unknown_line);
    let ran = sandbox.covrel("explore endless --entity line --format json --time 8s");
    let result = ran.succeeds().json();
    check_marked_lines(
        &sandbox,
        &result,
        &[("possible", &["unknown", "witnessed"]), ("never", &["unreachable"])],
    );
    let causes = items(&result, "operations").flat_map(|operation| items(operation, "obstacles"));
    let causes = BTreeSet::from_iter(causes.map(|obstacle| obstacle["cause"].as_str().unwrap()));
    assert!(causes.is_superset(&["state", "unsupported", "environment"].into()), "{causes:?}");

    let report = sandbox.covrel("report --scope endless");
    report.succeeds().never_says("Exploring").says("`obstacles::CALLS`").says("`getpid`");
    assert!(report.stdout.contains("range"), "{}", report.stdout);
    let report = from_the_store_alone(&sandbox, "report --scope endless --format json");
    let reported = &report.succeeds().json()["totals"]["line"];
    let explored = |verdict: &str| result["totals"]["line"][verdict].as_u64().unwrap();
    assert_eq!(reported["unknown"]["total"], explored("unknown"));
    assert_eq!(reported["relevant"]["total"], explored("witnessed") + explored("unknown"));

    // The page marks each of those lines, whether a test runs it or not.
    sandbox.covrel("report --scope endless --format html -o page.html").succeeds();
    let seen = in_browser(
        &sandbox,
        &[],
        r##"await settled();
        const marked = all("#lines > .unknown");
        const table = named("summary", "In scope, and run by no test").nextElementSibling;
        const rows = [...table.querySelectorAll("tbody tr")].filter((row) => row.cells[3].textContent === "unknown");
        return {
          marked: marked.length,
          covered: all("#lines > .unknown.covered").length,
          signs: marked.every((row) => page().getComputedStyle(row, "::before").content.includes("?")),
          listed: rows.reduce((sum, row) => sum + Number(row.cells[1].textContent), 0),
        };"##,
    );
    let covered = reported["unknown"]["covered"].as_u64().unwrap();
    let listed = explored("unknown") - covered;
    let expected = json!({ "marked": explored("unknown"), "covered": covered, "signs": true, "listed": listed });
    assert_eq!(seen, expected);
    assert!(covered > 0 && listed > 0, "{seen}");

    let result =
        sandbox.covrel("explore foreign --entity line --format json --time 9s").succeeds().json();
    check_marked_lines(
        &sandbox,
        &result,
        &[("fuzzed", &["witnessed"]), ("follows", &["unknown"]), ("apart", &["unreachable"])],
    );
}

#[test]
fn suggestions_assert_only_what_a_new_process_repeats() {
    let sandbox = Sandbox::of("obstacles");
    let result = sandbox.covrel("explore fickle --format json --time 1s").succeeds().json();
    let test = |suggestion: &Value| suggestion["test"].as_str().unwrap().to_owned();
    let operations = |asserts: bool| {
        let chosen = items(&result, "suggestions").filter(|s| test(s).contains("_eq!") == asserts);
        BTreeSet::from_iter(chosen.map(|suggestion| suggestion["operation"].as_str().unwrap()))
    };
    assert_eq!(operations(true), ["lazy"].into());
    assert_eq!(operations(false), ["address", "day", "is_warm"].into());
    sandbox.write("tests/suggested.rs", String::from_iter(items(&result, "suggestions").map(test)));
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("report --scope fickle --fail-under 100").succeeds();
}

#[test]
fn generic_code_is_followed_into_members_and_blind_spots_are_named() {
    let sandbox = Sandbox::library("pub fn run(x: u8) -> u8 { inner::size(x) + between::two() }");
    let generic = "pub fn size<T: Into<u32>>(x: T) -> u8 { if x.into() > 255 { 1 } else { 0 } }";
    let config = r#"scopes.all = { packages = ["inner"], operations = ["run"] }
        operations.run = { call = "one::run(x)", inputs.x.type = "u8" }"#;
    let outer = "[workspace]\nexclude = ['between']
        [dependencies]\ninner = { path = 'inner', features = ['used'] }\nbetween.path = 'between'
        [dev-dependencies]\ninner = { path = 'inner', features = ['used', 'tested'] }";
    sandbox
        .write("Cargo.toml", manifest("one") + outer)
        .write("inner/Cargo.toml", manifest("inner") + "[features]\nused = []\ntested = []")
        .write("inner/src/lib.rs", format!("{generic}\n#[test] fn nothing() {{}}"))
        .write(
            "between/Cargo.toml",
            manifest("between") + "[dependencies]\ninner.path = '../inner'",
        )
        .write("between/src/lib.rs", "pub fn two() -> u8 { 2 }")
        .write("covrel.toml", config);
    let ran = sandbox.covrel("explore all --workspace --format json");
    ran.succeeds().says("`--features inner/tested`");
    let totals = &ran.json()["totals"];
    assert_eq!(totals["function"], json!({ "witnessed": 1, "unreachable": 0, "unknown": 0 }));
    assert_eq!(totals["region"]["unreachable"], 1);
}

#[test]
fn failures_are_findings_and_witness_no_regions() {
    let sandbox = Sandbox::of("obstacles");
    let result = sandbox
        .covrel(&format!("explore failing --entity line --format json {AMPLE}"))
        .exits(100)
        .json();
    check_marked_lines(
        &sandbox,
        &result,
        &[("panics", &["unknown"]), ("released", &["unknown"]), ("found", &["witnessed"])],
    );
    assert_eq!(result["build"]["profiles"], json!(["test", "release"]));
    assert!(
        items(&result["operations"][2], "obstacles").any(|obstacle| obstacle["cause"] == "build")
    );
    let findings = |result: &Value| {
        Vec::from_iter(
            items(result, "findings").map(|found| json!([found["failure"], found["inputs"]["x"]])),
        )
    };
    let expected = json!([
        ["panic", 7777],
        ["panic", i32::MAX],
        ["panic", -5],
        ["panic", 255],
        ["check", 123_456]
    ]);
    assert_eq!(json!(findings(&result)), expected);
    assert!(result["findings"][0]["message"].as_str().unwrap().ends_with(": unlucky"));
    assert!(result["findings"][2]["message"].as_str().unwrap().contains("resume_unwind"));

    let ran = sandbox.covrel("explore ending --time 8s --output tests/suggested.rs");
    ran.exits(100).says("2 findings");
    let text = sandbox.read("tests/suggested.rs");
    assert!(text.contains("ends(x = 3)") && text.contains("did not return within 1.0s"), "{text}");
    let tested = sandbox.cargo(&["test", "--test=suggested"]);
    assert!(tested.succeeds().stdout.contains("test ends_reaches_"), "{}", tested.stdout);
    let hung = sandbox.cargo(&["test", "--test=suggested", "--", "--ignored", "hang"]);
    assert!(hung.exits(101).stdout.contains("the call returns in time"), "{}", hung.stdout);
}

#[test]
fn bugs_behind_a_corpus_a_struct_and_three_calls_each_get_a_test_that_fails() {
    let sandbox = Sandbox::of("bugs");
    let result = sandbox.covrel("explore all --format json --time 9s").exits(100).json();
    let finding = |message: &str| {
        let mut all = items(&result, "findings");
        let found = all.find(|found| found["message"].as_str().unwrap().ends_with(message));
        found.unwrap_or_else(|| panic!("no `{message}` in {:#}", result["findings"]))
    };
    for (message, expected) in [
        ("emptied what was held", ["1; result.deposit", "result.hold", "result.empty"]),
        ("saved after reopening", ["result.close", "result.reopen", "result.save"]),
        ("restored over 77", ["result.save", "77; result.deposit", "result.restore"]),
    ] {
        let steps = Vec::from_iter(items(finding(message), "steps").filter_map(Value::as_str));
        let agree = steps.iter().zip(expected).all(|(step, call)| step.contains(call));
        assert!(steps.len() == 3 && agree, "{steps:?}");
    }
    assert_eq!(finding("frame")["inputs"]["data"], json!(b"FRAME FORMAT!"));
    assert!(finding("drawing")["inputs"]["drawing"].as_str().unwrap().contains("\"b7\""));

    let tests = |key| items(&result, key).map(|own| own["test"].as_str().unwrap());
    sandbox
        .write("tests/found.rs", String::from_iter(tests("findings").chain(tests("suggestions"))));
    let tested = sandbox.cargo(&["test", "--test=found"]);
    let expected = format!("{} passed; 5 failed", tests("suggestions").count());
    assert!(tested.exits(101).stdout.contains(&expected), "{}{}", tested.stdout, tested.stderr);
}

#[test]
fn a_function_needs_no_configuration_and_starts_from_its_tests() {
    let sandbox = Sandbox::of("bugs");
    sandbox.covrel("explore draw").exits(2).says("has no plain type").says("`[operations]`");
    sandbox.covrel("explore digest").exits(2).says("nor a public function `digest`");
    let ran = sandbox.covrel("explore seats --format json --time 3s");
    let result = ran.exits(100).says("bugs::seats(&ticket, all)").json();
    let inputs = &result["findings"][0]["inputs"];
    let taken = inputs["ticket"].as_str().unwrap().strip_prefix("GALA-CONCERT:").unwrap();
    assert_eq!((taken.len(), &inputs["all"]), (1, &json!(0)));
    assert_eq!(result["findings"][0]["place"], "src/ticket.rs:7:10");
}

#[test]
fn a_function_is_found_through_a_path_attribute_and_takes_optional_references() {
    let sandbox = Sandbox::library("#[path = \"other/place.rs\"] pub mod m; #[test] fn t() {}");
    let function = "pub fn f(a: Option<&String>, b: Option<&str>, c: Option<&Vec<u8>>) -> bool {
        a.is_some() && b.is_some() && c.is_some()
    }";
    sandbox.write("src/other/place.rs", function);
    sandbox
        .covrel("explore f --time 1s")
        .succeeds()
        .says("one::m::f(a.as_ref(), b.as_deref(), c.as_ref())");
}

#[test]
fn mistakes_are_shown_at_their_line() {
    let sandbox = Sandbox::of("triangle");
    let config = sandbox.read("covrel.toml");
    let with = |old: &str, new: &str, command: &str| {
        sandbox.write("covrel.toml", &config).edit("covrel.toml", old, new).covrel(command)
    };
    with("[\"classify\"]", "[\"clasify\"]", "explore gui")
        .exits(2)
        .says("covrel.toml:2")
        .says("`classify`");
    with("[\"classify\"]", "[]", "explore gui").exits(2).says("is empty");
    with("operations = [\"classify\"]", "", "explore gui").exits(2).says("has no `operations`");
    with("", "", "explore guy").exits(2).says("`gui`").never_says("Collecting");
    assert!(!sandbox.path("target/covrel/store.db").exists());
    with("", "", "explore gui --time 30").exits(2).says("30s");
    with("kind(a, b, c)", "kind(a, b)", "explore gui")
        .exits(2)
        .says("covrel.toml:5")
        .says("takes 3 arguments");
    with("== 180", "== 2", "explore gui").exits(2).says("covrel.toml:6").says("no input meets");
}
