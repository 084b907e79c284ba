//! The HTML report, in Chromium.

use serde_json::{Value, json};

use crate::support::{ADD, Ran, Sandbox, manifest, sorted};

const HOSTILE: &str = "</script><img src=x onerror=\"window.broken=1\"><!-- &amp; '$(touch x)' /|)";

/// Opens page.html, and returns what the async function `body` does with the names of browser.js.
/// `flags` are Chromium's.
pub fn in_browser(sandbox: &Sandbox, flags: &[&str], body: &str) -> Value {
    let (names, body) = (include_str!("browser.js"), body.replace("</", "<\\/"));
    let driver = format!(
        "<meta charset=utf-8><iframe width=1200 height=800></iframe><script>{names}
        load('page.html').then(async () => {{ {body} }}).catch(String).then((result) => {{
            document.documentElement.textContent = 'RESULT' + encodeURIComponent(JSON.stringify(result)) + 'RESULT';
        }})</script>"
    );
    sandbox.write("driver.html", driver);
    let mut browser = sandbox.command("chromium");
    // Containers run as root, where Chromium has no sandbox.
    browser.args(["--headless", "--no-sandbox", "--disable-background-networking"]);
    browser.args(["--user-data-dir=target/browser", "--allow-file-access-from-files"]);
    browser.args(["--virtual-time-budget=600000", "--dump-dom"]);
    let shown = Ran::of(browser.args(flags).arg(sandbox.path("driver.html")));
    let encoded = shown.succeeds().stdout.split("RESULT").nth(1).expect("the script has run");
    let mut parts = encoded.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    serde_json::from_slice(&bytes).unwrap()
}

fn page() -> Sandbox {
    let sandbox = Sandbox::empty();
    let long = format!("src/{}.rs:1", "long".repeat(40));
    let entities = [
        "src/<i> #%.rs:1",
        "src/<i> #%.rs:2",
        "src/<i> #%.rs:4",
        "src/other.rs:1",
        "src/gone.rs:7",
        &long,
    ];
    let rows = [
        json!({ "covrel_spectra": 1, "entity": "line", "entities": entities }),
        json!({ "binary": "t", "test": HOSTILE, "covered": [0, 1], "counts": [1, 1200] }),
        json!({ "binary": "t", "test": "plain_too", "covered": [3] }),
        json!({ "binary": "t", "test": "plain", "covered": [0, 4], "counts": [3, 1] }),
    ];
    sandbox.write("in.jsonl", rows.map(|row| row.to_string()).join("\n"));
    sandbox.covrel("import in.jsonl").succeeds();
    sandbox.write(
        "src/<i> #%.rs",
        format!("\u{feff}fn f() {{\r\n  // {HOSTILE}\r\n  \"two\r\nlines\" }}\r\n"),
    );
    sandbox.write("src/other.rs", "fn g() {}");
    sandbox.write("covrel.toml", "[scopes.'<b>']\nexclude = ['src/other.rs']");
    let report = sandbox.covrel("report --scope <b> --format html -o page.html");
    report.succeeds().says("lacks the source of").says("src/gone.rs");
    sandbox
}

#[test]
fn the_keyboard_finds_who_runs_a_line_and_all_text_stays_text() {
    let sandbox = page();
    let mut seen = in_browser(
        &sandbox,
        &[],
        r##"one("#lines").focus();
        const seen = { start: await settled(), source: texts("#lines > div"), strings: texts(".string") };
        seen.states = all("#lines > div").map((row) => row.className);
        seen.gutter = [one("#gutter").textContent, one("#line-1").dataset.gutter];
        seen.keys = [await press("Home")];
        seen.command = one("#command").value;
        seen.keys.push(await press("ArrowDown"), await press("ArrowDown"), await press("n"));
        seen.foreign = all("img, i, b, [src], link").length + (page().broken ?? 0);
        return { ...seen, curves: texts(".plot li"), bars: texts(".bars div") };"##,
    );
    let command = seen.as_object_mut().unwrap().remove("command").expect("a command");
    let (hostile, missed) = (format!("t {HOSTILE}"), ["src/<i> #%.rs:4: missed, run by no test"]);
    let expected = json!({
        "start": missed,
        "source": ["fn f() {", format!("  // {HOSTILE}"), "  \"two", "lines\" }"],
        "strings": ["\"two", "lines\""],
        "states": ["covered", "covered", "", "missed"],
        "gutter": [" line  runs tests", "    1     4     2"],
        "keys": [
            ["src/<i> #%.rs:1: covered, 4 runs in 2 tests", "3", "t plain", "1", hostile],
            ["src/<i> #%.rs:2: covered, 1,200 runs in 1 test", "1,200", hostile],
            ["src/<i> #%.rs:3 holds no measured code"],
            missed,
        ],
        "foreign": 0,
        "curves": ["risk", "covrel", "operational", "greedy-total", "greedy-additional", "relevant", "random"],
        "bars": ["100.0% usage", "100.0% effort"],
    });
    assert_eq!(seen, expected);

    // There are no such tests to run, so the shell's words are read as a filterset instead.
    let script = format!("cargo() {{ printf '%s\\n' \"$@\"; }}; {}", command.as_str().unwrap());
    let words = Ran::of(sandbox.command("bash").args(["-c", &script])).succeeds().lines();
    assert_eq!((&words[..3], words.len()), (&["nextest", "run", "-E"].map(String::from)[..], 4));
    let chosen =
        sandbox.covrel_with(&["order", "--format=json", "-E", &words[3]]).succeeds().json();
    let names = chosen["tests"].as_array().unwrap().iter().map(crate::support::test_name);
    assert_eq!(sorted(names.collect()), [&hostile, "t plain"]);
    assert!(!sandbox.path("x").exists());
}

#[test]
fn a_link_back_and_reload_all_keep_the_place() {
    let seen = in_browser(
        &page(),
        &[],
        r##"await settled();
        const steps = [await click("#line-2")];
        const address = page().location.hash;
        steps.push(await travel(() => named("a", "src/gone.rs").click()));
        steps.push(await reload());
        steps.push(await travel(() => page().history.back()));
        await load("about:blank");
        steps.push(await load("page.html" + address).then(settled));
        steps.push(await travel(() => page().location.hash = "#%zz:9"));
        return [address, ...steps.map(([heading]) => heading.split(": ")[0])];"##,
    );
    let (chosen, linked, first_miss) = ("src/<i> #%.rs:2", "src/gone.rs:7", "src/<i> #%.rs:4");
    let address = "#src/%3Ci%3E%20%23%25.rs:2";
    assert_eq!(seen, json!([address, chosen, linked, linked, chosen, chosen, first_miss]));
}

#[test]
fn tables_sort_and_a_phone_has_buttons_for_misses_and_no_overflow() {
    let seen = in_browser(
        &page(),
        &[],
        r##"const table = named("summary", "By file").nextElementSibling;
        const sortedBy = (column) => {
          table.querySelectorAll("th button")[column].click();
          return [...table.querySelectorAll("tbody tr")].map((row) => row.cells[column].textContent.slice(0, 8));
        };
        const seen = { up: sortedBy(2), down: sortedBy(2), names: sortedBy(0) };
        frame.width = 320;
        seen.misses = [];
        for (const button of ["#next", "#next", "#previous"]) seen.misses.push((await click(button))[0].slice(0, 8));
        await travel(() => named("a", "src/<i>").click());
        await click("#line-1");
        const { scrollWidth, clientWidth } = one("html");
        return { ...seen, narrow: clientWidth <= 320, overflow: scrollWidth - clientWidth };"##,
    );
    let expected = json!({
        "up": ["0.0%", "66.7%", "100.0%", "100.0%"],
        "down": ["100.0%", "100.0%", "66.7%", "0.0%"],
        "names": ["src/<i> ", "src/gone", "src/long", "src/othe"],
        "misses": ["src/long", "src/<i> ", "src/long"],
        "narrow": true,
        "overflow": 0,
    });
    assert_eq!(seen, expected);
}

#[test]
fn a_real_page_says_what_to_do_marks_what_did_not_run_and_gives_a_command() {
    let sandbox = Sandbox::library(
        "pub fn next(text: &str) -> Option<u8> {
            let número = text.parse::<u8>().ok()?;
            Some(número + 1)
        }
        pub fn never() {
        }
        pub fn sum(n: u32) -> u32 { let mut s = 0; for i in 0..n { s += i } s }
        #[test] fn parses() { next(\"1\"); sum(5); }
        #[test] fn r#match() { next(\"2\"); for _ in 0..3 { sum(0); } }
        #[test] fn parses_not() {}
        pub struct Name;
        impl std::fmt::Display for Name { fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result { Ok(()) } }
        pub fn neighbour() {}",
    );
    sandbox.covrel("report --format html -o page.html").succeeds();
    let seen = in_browser(
        &sandbox,
        &[],
        r##"const seen = { title: page().document.title, headline: texts(".headline"), terms: texts(".terms dt") };
        seen.axes = texts(".plot > p")[0];
        seen.line = (await click("#line-2"))[0];
        seen.marked = texts("#lines mark");
        seen.command = one("#command").value;
        seen.sums = [...await click("#line-7"), ...texts("#remark")];
        one("#copy-filter").click();
        seen.filter = one("#command").value;
        one("#lines").focus();
        await press("/");
        type("LIB");
        seen.found = texts("#found li");
        await press("Escape");
        await press("/");
        type("one nev");
        seen.found.push(...texts("#found li"));
        seen.followed = await travel(() => press("Enter"));
        seen.spellings = [];
        for (const query of ["Name::fmt", "Display::fmt", "src/lib.rs:7", "lib.rs:5-6"]) {
          await press("/");
          type(query);
          seen.spellings.push(...texts("#found a"));
          await press("Escape");
        }
        await press("Home");
        await press("/");
        type("one::n");
        for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"]) await press(key);
        seen.focused = [texts("#found a")[1], page().document.activeElement.textContent];
        seen.focused.push(...await travel(() => press("Enter")));
        await press("Home");
        seen.misses = [];
        for (let stop = 0; stop < 5; stop += 1) seen.misses.push((await press("n"))[0].split(/: |:/)[1]);
        return seen;"##,
    );
    let text = |key: &str| seen[key].as_str().unwrap_or_else(|| panic!("{seen}"));
    let name = sandbox.root().file_name().unwrap().display();
    assert!(text("title").starts_with(&format!("{name}: ")), "{seen}");
    let headline = "Next, write a test for src/lib.rs:5-6 in one::never, the longest stretch that no test runs.";
    assert_eq!(seen["headline"], json!([headline]));
    assert!(seen["terms"][1] == "Region" && text("axes").contains("Across is"), "{seen}");
    assert_eq!(text("line"), "src/lib.rs:2: run in part, 2 runs in 2 tests");
    assert_eq!(seen["marked"], json!(["?"]));
    assert_eq!(seen["sums"][0], "src/lib.rs:7: covered, 5 runs in 2 tests");
    assert!(seen["sums"][5].as_str().unwrap().ends_with("add up to 8."), "{seen}");
    assert_eq!(seen["found"], json!(["src/lib.rs file", "one::never never called"]));
    let never = "src/lib.rs:5: missed, run by no test";
    assert_eq!(seen["followed"], json!([never]));
    let method = "<one::Name as core::fmt::Display>::fmt";
    assert_eq!(seen["spellings"], json!([method, method, "src/lib.rs:7", "src/lib.rs:5"]));
    assert_eq!(seen["focused"], json!(["one::never", "one::never", never]));
    // No line that ran stands between the last two functions.
    assert_eq!(seen["misses"], json!(["2", "5", "12", "13", "2"]));

    let ran = Ran::of(sandbox.command("bash").args(["-c", text("command")]));
    ran.succeeds().says("2 tests run: 2 passed, 1 skipped").never_says("parses_not");
    assert_eq!(sandbox.nextest_list(&["-E", text("filter")]), ["one parses", "one r#match"]);

    sandbox.write(".gitignore", "/*\n!/src").git("init").git("add .").git("commit -m first");
    sandbox.edit("src/lib.rs", "Some(número + 1)", "Some(1 + número)");
    sandbox.edit("src/lib.rs", "never() {\n        }", "never() {\n        () }");
    sandbox.edit("src/lib.rs", "neighbour() {}", "neighbour() { () }");
    sandbox.covrel("report --since HEAD --format html -o page.html").succeeds();
    let stops = in_browser(
        &sandbox,
        &[],
        r##"const link = named("summary", "Changed lines by file").nextElementSibling.querySelector("a");
        const stops = [await travel(() => link.click()), await press("n"), await press("n")];
        one("#only-changed").focus();
        await click("#only-changed");
        stops.push(await press("n"));
        return stops.map(([heading]) => heading.split(/: |:/)[1]);"##,
    );
    assert_eq!(stops, json!(["6", "13", "6", "12"]));
}

#[test]
fn the_command_runs_the_listed_tests_from_the_root_whatever_the_report_was_made_with() {
    let mut sandbox = Sandbox::empty();
    let workspace = "[workspace]\nmembers = ['base', 'broken']\nexclude = ['old']\nresolver = '2'";
    sandbox.write("Cargo.toml", workspace);
    // `base` depends on an older release of itself, and the other member does not build.
    let keys = "features.x = []\ndependencies.old = { package = 'base', path = '../old' }\n";
    sandbox.write("base/Cargo.toml", keys.to_owned() + &manifest("base"));
    sandbox.write("old/Cargo.toml", manifest("base").replace("0.1.0", "0.0.1"));
    sandbox.write("broken/Cargo.toml", manifest("broken"));
    sandbox.write("old/src/lib.rs", "").write("broken/src/lib.rs", "(");
    let tests = "#[test] fn slow() { add(1, 1); } #[test] fn idle() {}
        #[cfg(feature = \"x\")] #[test] fn gated() { add(1, 1); }
        #[cfg(not(feature = \"x\"))] #[test] fn plain() { add(1, 1); }";
    sandbox.write("base/src/lib.rs", format!("{ADD}{tests}"));
    sandbox.write("base/ci.toml", "profile.ci.default-filter = 'not test(slow)'");

    sandbox.run_in("base");
    let flags = "--config-file ci.toml --profile ci --ignore-default-filter";
    sandbox.covrel(&format!("collect {flags}")).succeeds();
    sandbox.covrel(&format!("collect {flags} --features x")).succeeds();
    let mut passes_of_the_command = |more_flags: &str| {
        sandbox.run_in("base");
        sandbox.covrel(&format!("report {flags} {more_flags} --html -o ../page.html")).succeeds();
        sandbox.run_in("");
        let script = r##"await click("#line-2"); return one("#command").value;"##;
        let command = in_browser(&sandbox, &[], script);
        let ran = Ran::of(sandbox.command("bash").args(["-ec", command.as_str().unwrap()]));
        ran.succeeds().says("nextest profile: ci");
        let passes = ran.stderr.lines().filter(|line| line.contains("PASS ["));
        sorted(passes.map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect())
    };
    assert_eq!(passes_of_the_command("--features x"), ["gated", "slow"]);
    assert_eq!(passes_of_the_command("--all-builds"), ["gated", "plain", "slow", "slow"]);
}

#[test]
fn the_page_follows_the_colour_scheme() {
    let sandbox = page();
    let background = |scheme: u8| {
        let flag = format!("--blink-settings=preferredColorScheme={scheme}");
        in_browser(&sandbox, &[&flag], "return getComputedStyle(one('body')).backgroundColor")
    };
    assert_eq!([background(0), background(1)], ["rgb(20, 23, 28)", "rgb(255, 255, 255)"]);
}

#[cfg(unix)]
#[test]
fn open_hands_the_page_to_the_browser() {
    let mut sandbox = Sandbox::imported(1, &[("t a", 1.0, &[0])]);
    sandbox.script("browser", "head -c 15 \"$1\" > part; mv part shown");
    sandbox.set("BROWSER", "./browser");
    sandbox.covrel("report --open").succeeds().says("html/index.html");
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while !sandbox.path("shown").exists() && std::time::Instant::now() < deadline {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(sandbox.read("shown"), "<!DOCTYPE html>");
    sandbox.set("BROWSER", "./absent");
    sandbox.covrel("report --open --output-dir pages").succeeds().says("set BROWSER");
    assert!(sandbox.path("pages/html/index.html").exists());
    sandbox.covrel("report --open --format json").exits(2).says("write a page");
}
