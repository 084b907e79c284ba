//! The HTML report, in Chromium.

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox};

const HOSTILE: &str = "</script><img src=x onerror=\"window.broken=1\"><!-- &amp;";

/// What a script in the page can use. `settled` waits for the list of tests to follow the cursor.
const DRIVER: &str = r##"
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const settled = async () => {
  const wanted = () => new RegExp(":" + all("[aria-selected]")[0].id.slice(5) + "\\b");
  do await new Response(new Blob(["a real task, which virtual time cannot skip"])).text();
  while (!wanted().test(texts("#chosen")[0]));
  return [...texts("#chosen"), ...texts("#tests td")];
};
const press = (key) => {
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  return settled();
};
"##;

/// Opens the report and returns what the async function `body` does. `flags` are Chromium's.
fn in_browser(sandbox: &Sandbox, flags: &[&str], body: &str) -> Value {
    let script = format!(
        "<script>{DRIVER}(async () => {{ {body} }})().catch(String).then((result) => {{
            document.documentElement.textContent = 'RESULT' + encodeURIComponent(JSON.stringify(result)) + 'RESULT';
        }})</script></body>"
    );
    sandbox.write("driven.html", sandbox.read("page.html").replace("</body>", &script));
    let mut browser = sandbox.command("chromium");
    // Containers run as root, where Chromium has no sandbox.
    browser.args(["--headless", "--no-sandbox", "--disable-background-networking"]);
    browser.args(["--user-data-dir=browser", "--virtual-time-budget=600000", "--dump-dom"]);
    let shown = Ran::of(browser.args(flags).arg(sandbox.path("driven.html")));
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
    let entities =
        ["src/<i>.rs:1", "src/<i>.rs:2", "src/<i>.rs:4", "src/other.rs:1", "src/gone.rs:7"];
    let rows = [
        json!({ "covrel_spectra": 1, "entity": "line", "entities": entities }),
        json!({ "binary": "t", "test": HOSTILE, "covered": [0, 1], "counts": [1, 1200] }),
        json!({ "binary": "t", "test": "idle", "covered": [3] }),
        json!({ "binary": "t", "test": "plain", "covered": [0, 4], "counts": [3, 1] }),
    ];
    sandbox.write("in.jsonl", rows.map(|row| row.to_string()).join("\n"));
    sandbox.covrel("import in.jsonl").succeeds();
    sandbox.write(
        "src/<i>.rs",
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
    let seen = in_browser(
        &page(),
        &[],
        r##"all("#lines")[0].focus();
        const seen = { start: await settled(), source: texts("#lines > div"), strings: texts(".string") };
        seen.states = all("#lines > div").map((row) => row.className);
        seen.keys = [await press("Home"), await press("ArrowDown"), await press("ArrowDown"), await press("n")];
        seen.links = [];
        for (const name of ["src/gone.rs", "src/other.rs"]) {
          const followed = new Promise((done) => addEventListener("hashchange", done));
          all("a").find((link) => link.textContent === name).click();
          await followed;
          seen.links.push(await settled());
        }
        seen.foreign = all("img, i, b, [src], link").length + (window.broken ?? 0);
        return { ...seen, title: texts("h1")[0], curves: texts(".plot li"), bars: texts(".bars div") };"##,
    );
    let (hostile, missed) = (format!("t {HOSTILE}"), ["src/<i>.rs:4: missed, run by no test"]);
    let expected = json!({
        "start": missed,
        "source": ["fn f() {", format!("  // {HOSTILE}"), "  \"two", "lines\" }"],
        "strings": ["\"two", "lines\""],
        "states": ["covered", "covered", "", "missed"],
        "keys": [
            ["src/<i>.rs:1: covered, run by 2 tests", "3×", "t plain", "1×", hostile],
            ["src/<i>.rs:2: covered, run by 1 test", "1,200×", hostile],
            ["src/<i>.rs:3 holds no measured code"],
            missed,
        ],
        "links": [
            ["src/gone.rs:7: covered, run by 1 test", "1×", "t plain"],
            ["src/other.rs:1: out of scope, run by 1 test", "1×", "t idle"],
        ],
        "foreign": 0,
        "title": "Coverage of scope <b>",
        "curves": ["risk", "covrel", "operational", "greedy-total", "greedy-additional", "relevant", "random"],
        "bars": ["100.0% usage", "100.0% effort"],
    });
    assert_eq!(seen, expected);
}

#[test]
fn the_page_follows_the_colour_scheme() {
    let sandbox = page();
    let background = |scheme: u8| {
        let flag = format!("--blink-settings=preferredColorScheme={scheme}");
        in_browser(&sandbox, &[&flag], "return getComputedStyle(document.body).backgroundColor")
    };
    assert_eq!([background(0), background(1)], ["rgb(20, 23, 28)", "rgb(255, 255, 255)"]);
}
