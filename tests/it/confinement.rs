//! Calls on made-up inputs: what they may do, and their threads and programs.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Sandbox, manifest, sorted};

/// `x` is from 0 to `max`. The scope `all` has the one operation.
fn with_function(library: &str, max: u32) -> Sandbox {
    let sandbox = Sandbox::library(&format!("{library}\n#[test] fn nothing() {{}}"));
    let config = format!(
        "scopes.all.operations = ['f']\n\
         operations.f = {{ call = 'one::f(x)', inputs.x = {{ type = 'u32', max = {max} }} }}"
    );
    sandbox.write("covrel.toml", config);
    sandbox
}

/// The value of `x` in each call of a list, sorted.
fn inputs(result: &Value, key: &str) -> Vec<String> {
    let calls = result[key].as_array().unwrap().iter();
    sorted(calls.map(|call| call["inputs"]["x"].to_string().replace('"', "")).collect())
}

fn verdict<'a>(result: &'a Value, function: &str) -> &'a str {
    let mut entities = result["entities"].as_array().unwrap().iter();
    let entity = entities.find(|entity| entity["name"].as_str().unwrap().contains(function));
    entity.unwrap_or_else(|| panic!("no {function} in {result:#}"))["verdict"].as_str().unwrap()
}

#[test]
fn a_call_that_was_refused_does_no_harm_and_neither_fails_nor_passes() {
    let library = r#"use std::{fs, process::Command, sync::LazyLock};
    static LOG: LazyLock<fs::File> = LazyLock::new(|| fs::File::create("log").unwrap());
    pub fn f(x: u32) {
        match x {
            0 => fs::write("notes.txt", "").unwrap(),
            1 => drop(fs::remove_file("notes.txt")),
            2 => assert!(Command::new("rm").arg("notes.txt").status().unwrap().success()),
            3 => drop(std::net::TcpStream::connect(std::env::var("LISTENER").unwrap()).unwrap()),
            4 => if fs::create_dir("new").is_err() { std::process::abort() },
            // The second of these finds the lock poisoned, and is refused nothing itself.
            5 | 6 => drop(LOG.metadata()),
            7 => {
                let copy = std::env::temp_dir().join("copy");
                fs::copy("notes.txt", &copy).unwrap();
                assert_eq!(fs::read_to_string(copy).unwrap(), "work");
            }
            _ => panic!("a real bug"),
        }
    }"#;
    let mut sandbox = with_function(library, 8);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    sandbox.set("LISTENER", &listener.local_addr().unwrap().to_string());
    sandbox.write("notes.txt", "work");

    let ran = sandbox.covrel("assess --samples 900 --generations 0 --format json --inputs in.csv");
    let found = ran.exits(100).says("`--unconfined`").json();
    assert_eq!(inputs(&found, "failing_inputs"), ["8"]);
    assert_eq!(found["inputs_refused"], 7);
    assert!(found["bound"].as_f64().unwrap() > 8.0 / 9.0, "{}", found["bound"]);
    assert!(sandbox.read("in.csv").contains("f,refused,1\n"));

    let ran = sandbox.covrel("explore all --time 2s --format json");
    let result = ran.exits(100).says("tried to write to `notes.txt`").json();
    assert_eq!(inputs(&result, "findings"), ["8"]);
    assert_eq!(inputs(&result, "suggestions"), ["7"]);
    assert_eq!(result["totals"]["region"]["unreachable"], 0);

    assert_eq!(sandbox.read("notes.txt"), "work");
    assert!(!sandbox.path("log").exists() && !sandbox.path("new").exists());
    assert!(listener.accept().is_err());
}

#[test]
fn a_system_that_cannot_confine_is_refused_until_the_flag_allows_it() {
    let library = r#"pub fn f(_: u32) { std::fs::write("made", "").unwrap() }"#;
    let mut sandbox = with_function(library, 0);
    sandbox.fail_system_call(libc::SYS_landlock_create_ruleset, libc::ENOSYS);
    let assess =
        |flags: &[&str]| sandbox.covrel_with(&[&["assess", "--generations=0"], flags].concat());
    assess(&[]).exits(1).says("Landlock").says("`--unconfined`");
    assert!(!sandbox.path("made").exists());
    assess(&["--unconfined"]).succeeds();
    assert!(sandbox.path("made").exists());
}

#[test]
fn a_panic_in_any_thread_fails_the_call_that_started_it() {
    let library = r#"use std::{sync::{LazyLock, mpsc}, thread, time::Duration};
    static POOL: LazyLock<mpsc::Sender<(u32, mpsc::Sender<()>)>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<(u32, mpsc::Sender<()>)>();
        thread::spawn(move || for (x, _done) in jobs {
            let _ = std::panic::catch_unwind(|| assert!(x != 4));
        });
        sender
    });
    pub fn f(x: u32) {
        match x {
            0 | 1 => drop(thread::spawn(move || 100 / x).join()),
            2 | 3 => drop(thread::spawn(move || {
                thread::sleep(Duration::from_millis(20));
                assert!(x != 2);
            })),
            4 | 5 => {
                let (done, wait) = mpsc::channel();
                POOL.send((x, done)).unwrap();
                let _ = wait.recv();
            }
            _ => drop(std::panic::catch_unwind(|| panic!("caught by the caller"))),
        }
    }"#;
    let sandbox = with_function(library, 6);
    let found =
        sandbox.covrel("assess --samples 200 --generations 0 --format json").exits(100).json();
    assert_eq!(inputs(&found, "failing_inputs"), ["0", "2", "4"]);

    let result = sandbox.covrel("explore all --time 4s --format json").exits(100).json();
    assert_eq!(inputs(&result, "findings"), ["0", "2", "4"]);
    let findings = result["findings"].as_array().unwrap().iter();
    let tests: String = findings.map(|finding| finding["test"].as_str().unwrap()).collect();
    sandbox.write("tests/found.rs", tests);
    let tested = sandbox.cargo(&["test", "--test=found", "--", "--test-threads=1"]);
    assert!(tested.exits(101).stdout.contains("0 passed; 3 failed"), "{}", tested.stdout);
}

#[test]
fn code_that_runs_through_a_dependency_or_in_a_program_is_not_unreachable() {
    let library = r#"pub fn f(x: u32) -> u32 { far::relay(x) }
        pub fn start(x: u32) -> bool { x == 9 && std::process::Command::new("target/debug/tool").status().is_ok() }"#;
    let sandbox = with_function(library, 5);
    let root = "[workspace]\nmembers = ['inner', 'tool', 'helper']\nexclude = ['near', 'far']\n\
                [dependencies]\nfar.path = 'far'";
    sandbox.write("Cargo.toml", manifest("one") + root);
    let inner = "pub fn generic<T: Into<u32>>(x: T) -> u32 { x.into() }\n\
                 #[inline] pub fn inlined(x: u32) -> u32 { x }\n\
                 pub fn unused() {}";
    for (name, dependency, file, source) in [
        ("inner", "", "lib", inner),
        (
            "near",
            "inner",
            "lib",
            "pub use inner::generic; pub fn on(x: u32) -> u32 { inner::inlined(x) }",
        ),
        ("far", "near", "lib", "pub fn relay(x: u32) -> u32 { near::generic(near::on(x)) }"),
        ("helper", "", "lib", "pub fn assist() {}"),
        ("tool", "helper", "main", "fn main() { work() }\nfn work() { helper::assist() }"),
    ] {
        let mut text = manifest(name);
        if !dependency.is_empty() {
            text += &format!("[dependencies]\n{dependency}.path = '../{dependency}'");
        }
        sandbox.write(&format!("{name}/Cargo.toml"), text);
        sandbox.write(&format!("{name}/src/{file}.rs"), source);
    }
    let verdicts = || {
        let ran =
            sandbox.covrel("explore all --workspace --entity function --time 2s --format json");
        let result = ran.succeeds().json();
        json!(["generic", "inlined", "unused", "work", "assist"].map(|name| verdict(&result, name)))
    };
    sandbox.edit("covrel.toml", "one::f(x)", "(one::f(x), one::start(x))");
    assert_eq!(
        verdicts(),
        json!(["witnessed", "witnessed", "unreachable", "unreachable", "unreachable"])
    );
    sandbox.edit("covrel.toml", "max = 5", "max = 9");
    assert_eq!(verdicts(), json!(["witnessed", "witnessed", "unreachable", "unknown", "unknown"]));
}
