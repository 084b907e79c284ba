//! `assess`, and the operations that it samples.

mod driver;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::html::in_browser;
use crate::support::Sandbox;

fn with_operation(library: &str, operation: &str) -> Sandbox {
    let sandbox = Sandbox::library(library);
    sandbox.write("covrel.toml", format!("[operations.go]\n{operation}\n"));
    sandbox
}

fn list<'a>(json: &'a Value, key: &str) -> &'a [Value] {
    json[key].as_array().unwrap()
}

/// Each pair, with its lines named by their comments, and whether it is covered.
fn pairs(sandbox: &Sandbox, found: &Value) -> BTreeSet<String> {
    let label = |access: &Value| {
        let source = sandbox.read(access["path"].as_str().unwrap());
        let line = source.lines().nth(access["line"].as_u64().unwrap() as usize - 1).unwrap();
        line.rsplit("// ").next().unwrap().trim().to_owned()
    };
    let pair = |pair: &Value| {
        let state = if pair["covered"] == true { "" } else { ", missed" };
        let name = pair["use"]["name"].as_str().unwrap();
        format!("{} > {}: {name}{state}", label(&pair["def"]), label(&pair["use"]))
    };
    list(found, "pairs").iter().map(pair).collect()
}

fn rows(sandbox: &Sandbox, file: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(sandbox.path(file)).unwrap().deserialize().map(Result::unwrap).collect()
}

/// At Clopper-Pearson's bound, so few failures have a chance of one less the default confidence.
#[track_caller]
fn check_bound(set: &Value) {
    let [draws, failures] = ["samples", "failures"].map(|key| set[key].as_u64().unwrap());
    let chance = Binomial::new(set["bound"].as_f64().unwrap(), draws).unwrap().cdf(failures);
    assert!((chance - 0.01).abs() < 1e-6, "{failures} of {draws} have a chance of {chance}");
}

#[test]
fn the_pairs_are_those_in_the_source() {
    let sandbox = Sandbox::of("pairs");
    let found =
        sandbox.covrel("assess --samples 500 --generations 0 --format json").succeeds().json();
    // Every line runs, but no run joins the lines of the two missed pairs.
    let expected = [
        "low > doubled: level, missed",
        "low > less: level",
        "high > doubled: level",
        "high > less: level, missed",
        "big > is_big: is_big",
        "tripled > scaled: scaled",
        "less > scaled: scaled",
        "tank > compared: tank.level",
        "tank > compared: tank.limit",
        "emptied > drained: tank.level",
        "reset > mode: MODE",
        "set > mode: MODE",
        "mode > passed on: mode(..)",
        "size > circle: size",
        "size > square: size",
        "circle > area: area",
        "square > area: area",
        "empty > kept: sum",
        "added > kept: sum",
        "names > counted: names",
        "pushed > counted: names",
        "nothing > report: report(..)",
        "joined > report: report(..)",
        "locked > peeked: SHARED.level",
    ];
    assert_eq!(pairs(&sandbox, &found), expected.map(String::from).into());
    assert_eq!([&found["pairs_unforeseen"], &found["traces_partly_followed"]], [0, 0]);
    assert_eq!([&found["calls"]["total"], &found["calls"]["covered"]], [8, 8]);
    assert!(list(&found, "carried_state").is_empty());

    let text = sandbox.covrel("assess --samples 500 --generations 0").succeeds().stdout.clone();
    assert!(text.contains("src/front.rs:10") && text.contains("src/back.rs:14"), "{text}");
    let page = sandbox
        .covrel("assess --samples 500 --generations 0 --format html")
        .succeeds()
        .stdout
        .clone();
    assert!(
        page.contains(r#"</h1><p class="bound">At most <strong>1 in 109</strong> calls fails"#),
        "{page}"
    );
    let id = page.split_once(r#"">src/front.rs:10</a>"#).unwrap().0.rsplit('#').next().unwrap();
    let quoted = page.split_once(&format!(r#"id="{id}""#)).unwrap().1.lines().next().unwrap();
    assert!(quoted.ends_with(sandbox.read("src/front.rs").lines().nth(9).unwrap()), "{quoted}");
    let config = sandbox.read("covrel.toml")
        + "[assess.components]\nall = [\"src/front.rs\", \"pairs::b*\"]\n";
    let found = sandbox
        .write("covrel.toml", config)
        .covrel("assess --samples 9 --format json")
        .succeeds()
        .json();
    assert_eq!((&found["components"][0], &found["pairs_total"]), (&"all".into(), &0.into()));
    sandbox.edit("covrel.toml", "all = [", "none = [\"lib\"]\nall = [");
    sandbox.covrel("assess").exits(2).says("component `none` has no code").says("covrel.toml:6");
}

#[test]
fn a_loop_is_skipped_or_run_and_a_caught_panic_covers_nothing() {
    let library = "pub mod a {
        pub fn f(n: u32) {
            let x = n + 1; // x
            for _ in 0..n { std::hint::black_box(()); }
            crate::b::g(x);
            let _ = std::panic::catch_unwind(|| crate::b::h(n)); // n
        }
    }
    pub mod b {
        pub fn g(x: u32) { std::hint::black_box(x); } // g
        pub fn h(n: u32) {
            None::<u8>.unwrap_or_else(|| panic!());
            std::hint::black_box(n); // h
        }
    }";
    let sandbox = with_operation(
        library,
        "call = 'one::a::f(n)'\ninputs.n = { type = 'u32', min = 1, max = 5 }",
    );
    let paths = || {
        let found =
            sandbox.covrel("assess --samples 99 --generations 0 --format json").succeeds().json();
        assert!(!pairs(&sandbox, &found).contains("n > h: n"));
        assert_eq!(Vec::from_iter(pairs(&sandbox, &found)), ["n > h: n, missed", "x > g: x"]);
        list(&found, "pairs")[0]["paths"].to_string()
    };
    assert_eq!(paths(), r#"{"covered":1,"total":2}"#);
    sandbox.edit("covrel.toml", "min = 1", "min = 0");
    assert_eq!(paths(), r#"{"covered":2,"total":2}"#);
}

#[test]
fn the_search_covers_rare_pairs_and_repeats_itself() {
    let sandbox = Sandbox::of("plant");
    let command = "assess --samples 2000 --format json --inputs inputs.csv";
    let first = sandbox.covrel(command);
    let found = first.succeeds().says("Generation 10 of 10").json();
    assert_eq!(list(&found, "generations").len(), 11);
    assert!(found["generations"][0]["pairs_most"].as_u64().unwrap() < 110);
    assert_eq!([&found["pairs_total"], &found["pairs_covered"]], [129, 129]);
    assert_eq!(list(&found, "tests").len(), 38);
    assert!(list(&found, "tests").iter().all(|test| test["p_value"].as_f64().unwrap() >= 0.1));
    assert_eq!(BTreeSet::from_iter(rows(&sandbox, "inputs.csv")).len(), 2000);
    assert_eq!(first.stdout, sandbox.covrel(command).succeeds().stdout);

    // So short a search ends before one set both passes the tests and has every pair that was seen.
    let short = "assess --samples 2000 --generations 2 --seed 2";
    let found = sandbox.covrel(&format!("{short} --format json")).succeeds().json();
    let covered = |set: &Value| set["pairs_covered"].as_u64().unwrap();
    assert!(covered(&found) >= covered(&found["plain_sample"]));
    let pairs = list(&found, "pairs").iter();
    let never_covered = pairs.filter(|pair| pair["covered_by_any_run"] == false).count();
    sandbox.covrel(&format!("{short} --format html -o page.html")).succeeds();
    let seen = in_browser(
        &sandbox,
        &[],
        r##"const table = named("h2", "Missed pairs")?.nextElementSibling.nextElementSibling;
        return {
          missed: table ? table.rows.length - 1 : 0,
          backticks: one("main").textContent.includes("`"),
          generations: [...one(".plot svg").querySelectorAll("text[text-anchor=middle]")].map((text) => text.textContent),
        };"##,
    );
    let generations = ["0", "1", "2", "generation", "def-use pairs"];
    let expected =
        json!({ "missed": never_covered, "backticks": false, "generations": generations });
    assert_eq!(seen, expected);
    assert!((never_covered as u64) < 129 - covered(&found), "the chosen set has them all");
}

#[test]
fn every_kind_of_failure_counts_and_no_input_runs_twice() {
    let library = r#"pub fn f(x: u8) -> u8 {
        use std::io::Write;
        let log = std::fs::File::options().append(true).create(true).open("calls");
        log.unwrap().write_all(&[x]).unwrap();
        println!("noise");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        match x {
            1 => panic!("<b>one</b>"),
            2 => std::process::abort(),
            3 => std::process::exit(0),
            4 => loop { std::thread::park() },
            _ => x,
        }
    }"#;
    let operation = "call = 'one::f(x)'\ncheck = 'result != 5'\ntimeout = '2s'\ninputs.x = { type = 'u8', max = 9 }";
    let sandbox = with_operation(library, operation);
    let ran = sandbox.covrel("assess --samples 300 --format json --inputs in.csv --unconfined");
    let found = ran.exits(100).says("300 draws were only 10 distinct inputs").json();
    assert_eq!([&found["samples"], &found["distinct_inputs"]], [300, 10]);
    let kinds = list(&found, "failing_inputs")
        .iter()
        .map(|failure| format!("{} {}", failure["inputs"]["x"], failure["kind"]).replace('"', ""));
    assert_eq!(
        crate::support::sorted(kinds.collect()),
        ["1 panic", "2 abort", "3 abort", "4 hang", "5 check"]
    );
    let mut calls = sandbox.read("calls").into_bytes();
    calls.sort();
    assert_eq!(calls, Vec::from_iter(0..10));
    // A failing input counts as often as it is drawn.
    let failed = rows(&sandbox, "in.csv").iter().filter(|row| row["result"] == "failed").count();
    assert!(failed > 100 && found["failures"].as_u64().unwrap() >= failed as u64);
    assert!(found["plain_sample"]["bound"].as_f64().unwrap() > 0.5);
    for row in rows(&sandbox, "in.csv") {
        let fails = (1..=5).contains(&row["x"].parse::<u8>().unwrap());
        assert_eq!(row["result"], if fails { "failed" } else { "passed" });
    }
    check_bound(&found);
    check_bound(&found["plain_sample"]);

    sandbox.edit("covrel.toml", "max = 9", "max = 1");
    let page =
        sandbox.covrel("assess --samples 50 --format html --unconfined").exits(100).stdout.clone();
    assert!(
        page.contains("panicked at src/lib.rs:8:18: &lt;b&gt;one")
            && page.contains("Coverage by generation")
            && page.contains("let x: u8 = 1;")
    );
}

#[test]
fn a_failure_that_only_the_search_meets_is_not_bred_out() {
    let operation = "call = 'one::f(x)'\ninputs.x = { type = 'f64', min = 0, max = 1 }";
    let sandbox = with_operation("pub fn f(x: f64) { assert!(x > 0.002) }", operation);
    let ran = sandbox.covrel("assess --target 0.05 --generations 0 --format json");
    let plain = ran.succeeds().says("meets the target").json();
    assert_eq!([&plain["samples"], &plain["failures"]], [90, 0]);
    assert!((plain["bound"].as_f64().unwrap() - (1.0 - 0.01f64.powf(1.0 / 90.0))).abs() < 1e-15);
    sandbox
        .covrel("assess --target 0.05 --samples 89 --generations 0")
        .exits(100)
        .says("misses the target");

    let found =
        sandbox.covrel("assess --target 0.05 --population 30 --format json").exits(100).json();
    assert_eq!(found["plain_sample"], plain["plain_sample"]);
    assert_eq!(found["failures"], found["inputs_failed"]);
    assert!(found["bound"].as_f64().unwrap() > 0.05);
    check_bound(&found);
    assert_eq!(found["failing_inputs"][0]["in_plain_sample"], false);

    // The plain sample's bound leads, and with this flag it alone decides.
    let allowed = |samples: usize| {
        sandbox.covrel(&format!(
            "assess --target 0.05 --population 30 --allow-failures --samples {samples}"
        ))
    };
    let text = allowed(90).succeeds().stdout.clone();
    assert!(text.starts_with("Result: at most 4.99% of calls fail, at 99%"), "{text}");
    allowed(89).exits(100).says("misses the target");

    let page = |flags: &str| {
        let command = format!("assess --generations 0 --format html -o page.html {flags}");
        sandbox.covrel(&command).succeeds();
        let script = r##"return {
            bound: texts(".bound")[0], colour: one("#result").className,
            warnings: texts("p.bad").join(), code: texts("p.bad code"), endings: texts("li")[1],
        };"##;
        in_browser(&sandbox, &[], script)
    };
    assert_eq!(page("--target 0.05")["colour"], "good");
    let one_draw = page("--samples 1");
    assert_eq!(one_draw["bound"], "At most 99% of calls fail, at 99% confidence");
    assert_eq!(one_draw["colour"], "");
    assert!(one_draw["warnings"].as_str().unwrap().contains("with 1 sample"), "{one_draw}");
    assert_eq!(one_draw["code"], json!(["--samples", "--target"]));
    sandbox.edit("covrel.toml", "max = 1", "max = 0.0021");
    let failing = page("--samples 1000 --allow-failures");
    assert_eq!(failing["colour"], "");
    let endings = failing["endings"].as_str().unwrap();
    assert!(endings.starts_with("go: 9") && endings.contains("% panicked, "), "{failing}");
}

#[test]
fn a_sample_that_a_parser_refuses_says_little() {
    let library = "pub fn date(text: &str) -> Result<(u32, u32), &'static str> {
        let [year, month] = text.split('-').collect::<Vec<_>>()[..] else { return Err(\"form\") };
        if year.len() != 4 || month.len() != 2 { return Err(\"length\") }
        let (Ok(year), Ok(month)) = (year.parse::<u32>(), month.parse()) else { return Err(\"digits\") };
        let days = match month {
            1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
            4 | 6 | 9 | 11 => 30,
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            _ => return Err(\"month\"),
        };
        Ok((year, days))
    }
    pub fn unrelated(x: u8) -> u8 { if x > 1 { 1 } else { 0 } }";
    let sandbox = Sandbox::library(library);
    let assess = |keys: &str| {
        let config = format!(
            "[operations.go]\ncall = 'one::date(&t)'\ninputs.t = {{ type = 'str', {keys} }}"
        );
        sandbox.write("covrel.toml", config);
        sandbox.covrel("assess --samples 3000 --generations 0 --fail-under 80 --format json")
    };
    let random = assess("max_len = 20");
    let found = random.exits(100).says("`go` returned `Err` for 100").says("under 80%").json();
    assert_eq!(found["returned"].to_string(), r#"[{"draws":3000,"operation":"go","value":"Err"}]"#);
    assert_eq!(
        Vec::from_iter(list(&found["regions"], "missed").iter().map(|own| &own["function"])),
        ["one::date"]
    );
    assess(r"pattern = '\d{4}-(0[1-9]|1[0-2])'").succeeds().never_says("says little");

    sandbox.write("dates.txt", "\u{feff}2024-02\r\n\r\n1999-12\r\n");
    let found = assess("corpus = 'dates.txt'").exits(100).json();
    assert_eq!(
        (&found["distinct_inputs"], &found["returned"][0]["value"]),
        (&2.into(), &"Ok".into())
    );
    assess("corpus = 'date.txt'").exits(2).says("does not exist").says("covrel.toml:3");
}

#[test]
fn inputs_follow_usage_and_their_ties() {
    let config = r#"call = "one::f(s) + t.len() + b.len()"
        usage = 3
        assume = "c > 0"
        check = "result >= s.len() && a + k + c == 100"
        inputs.c = { type = "i32", value = "100 - a - k" }
        inputs.a = { type = "i32", min = 0, max = 99 }
        inputs.k = { type = "i32", distribution = "binomial", trials = 99, p = 0.5 }
        inputs.s = { type = "str", values = ["=1+1", "a,\"b\"\n"], weights = [1, 3] }
        inputs.t = { type = "str", max_len = 5, alphabet = "é\\" }
        inputs.b = { type = "bytes", max_len = 2 }
        [operations.other]
        call = "(on, letter, wide, tiny)"
        inputs.on = { type = "bool" }
        inputs.letter = { type = "char" }
        inputs.wide = { type = "u64" }
        inputs.tiny = { type = "f32", distribution = "exponential", rate = 2, max = 0.1 }"#;
    let library = "static N: std::sync::Mutex<usize> = std::sync::Mutex::new(0);
        pub fn f(s: String) -> usize { *N.lock().unwrap() += 1; s.len() }";
    let sandbox = with_operation(library, config);
    let ran = sandbox.covrel("assess --samples 4000 --generations 0 --inputs in.csv --format json");
    let found = ran.succeeds().says("earlier calls left in one::N").json();
    assert_eq!(found["tied_inputs"].to_string(), r#"["go.a","go.k","go.c"]"#);
    assert_eq!(list(&found, "carried_state"), ["one::N"]);
    assert!(list(&found, "tests").iter().any(|test| list(test, "inputs") == ["a"]));
    for test in list(&found, "tests") {
        let is_tied = list(test, "inputs").iter().any(|name| name == "a" || name == "k");
        assert!(!is_tied || test["test"] == "autocorrelation", "{test}");
        assert!(test["p_value"].as_f64().unwrap() > 1e-4, "{test}");
    }
    let rows = rows(&sandbox, "in.csv");
    let own: Vec<_> = rows.iter().filter(|row| row["operation"] == "go").collect();
    // `assume` rejects half of its draws, which must not make the operation rarer.
    assert!((2900..3100).contains(&own.len()), "{}", own.len());
    assert!(own.iter().all(|row| row["c"].parse::<i32>().unwrap() > 0 && row["t"].len() <= 5));
    let letters = BTreeSet::from_iter(own.iter().flat_map(|row| row["t"].chars()));
    assert_eq!(letters, ['é', '\\'].into());
    // Four standard deviations.
    let lighter = own.iter().filter(|row| row["s"] == "'=1+1").count();
    assert!(lighter.abs_diff(own.len() / 4) < 95, "{lighter}");
    assert_eq!(
        BTreeSet::from_iter(own.iter().map(|row| &*row["s"])),
        ["'=1+1", "a,\"b\"\n"].into()
    );
}

/// The number of pairs and the components, for operations that must pass.
#[track_caller]
fn coupling(sandbox: &Sandbox, flags: &str) -> String {
    let ran = sandbox.covrel(&format!("assess --samples 9 --generations 0 --format json {flags}"));
    let found = ran.succeeds().json();
    format!("{} {}", found["pairs_covered"], found["components"]).replace('"', "")
}

#[test]
fn types_and_traits_belong_to_their_module() {
    let library = "pub struct Wrapped(u8);
        pub enum Either { Left(u8) }
        trait Halve { fn halve(&self, x: u8) -> u8 { x / 2 } }
        impl Halve for () {}
        pub fn f(x: u8) -> (Option<Wrapped>, Option<Either>) {
            (Some(().halve(x)).map(Wrapped), Some(x).map(Either::Left))
        }";
    let sandbox = with_operation(library, "call = 'one::f(x)'\ninputs.x.type = 'u8'");
    assert_eq!(coupling(&sandbox, ""), "0 [one]");
}

#[test]
fn work_that_is_never_done_does_not_pass_unnoticed() {
    let library = "pub async fn later(_: u8) { panic!() }
        pub fn each(x: u8) -> impl Iterator<Item = u8> { (0..x).map(|_| panic!()) }";
    let sandbox = with_operation(library, "call = 'one::later(x)'\ninputs.x.type = 'u8'");
    let assess = || sandbox.covrel("assess --samples 9 --generations 0");
    assess().exits(2).says("this future is never run").says("covrel.toml:2:8");
    sandbox.edit("covrel.toml", "later", "each");
    assess().succeeds().says("iterators are lazy");
    sandbox.edit("covrel.toml", "inputs", "check = 'result.count() == 0'\ninputs");
    let consumed = assess();
    assert!(consumed.exits(100).never_says("lazy").stdout.contains("panicked at src/lib.rs:2:"));
}

#[test]
fn mistakes_point_at_their_line() {
    let sandbox = Sandbox::library("pub fn f(_: i32) {}");
    sandbox.covrel("assess").exits(2).says("a written test suite is no random sample");
    let cases = [
        ("inputs.x = { type = 'i32', min = 5, max = 4 }", "`min` is above `max`"),
        ("inputs.x = { type = 'u8', max = 256 }", "an integer from 0 to 255"),
        ("inputs.x = { type = 'int' }", "one of i8"),
        ("inputs.x = { type = 'f64' }", "uniform over an endless range"),
        ("inputs.x = { type = 'f64', distribution = 'normal', mean = 0, std_dev = 0 }", "above 0"),
        ("inputs.x = { type = 'f64', distribution = 'normal', mean = nan, std_dev = 1 }", "finite"),
        (
            "inputs.x = { type = 'u8', distribution = 'normal', mean = -99, std_dev = 1 }",
            "almost none",
        ),
        ("inputs.x = { type = 'f64', distribution = 'gamma', shape = 1 }", "needs `scale`"),
        ("inputs.x = { type = 'i32', mean = 1 }", "no use for `mean`"),
        ("inputs.x = { type = 'i32', values = [1, 2], weights = [1] }", "a list of 2 numbers"),
        ("inputs.result = { type = 'i32' }", "cannot be the name"),
        ("check = 'true } fn g() {'", "not a Rust expression"),
        ("check = 'x + 1'\ninputs.x.type = 'i32'", "expected `bool`, found `i32`"),
        ("assume = 'x == 7'\ninputs.x.type = 'i32'", "rejects nearly every input"),
    ];
    for (line, message) in cases {
        sandbox.write("covrel.toml", format!("[operations.go]\ncall = 'one::f(x)'\n{line}\n"));
        sandbox.covrel("assess").exits(2).says(message).says("covrel.toml:3:");
    }
    sandbox.write("covrel.toml", "[operations.go]\ncall = 'one::f(1)'\n");
    sandbox.covrel("assess").exits(2).says("a fixed call is no random sample");
    sandbox.covrel("assess --confidence 99").exits(2).says("between 0 and 1");
    sandbox.covrel("assess --target 1e-12").exits(2).says("more than");
}
