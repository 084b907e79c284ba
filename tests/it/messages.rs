//! `-q` and `-v`, and how often things are said.

use crate::support::Sandbox;

#[test]
fn quiet_leaves_results_and_errors() {
    let sandbox = Sandbox::with_tests("#[test] fn a() { assert_eq!(add(1, 1), 2); }");
    let selected = sandbox.covrel("select -q --format list");
    assert_eq!((&*selected.succeeds().stdout, &*selected.stderr), ("one t::a\n", ""));
    sandbox.covrel("-q run").succeeds().never_says("PASS").never_says("Compiling");
    sandbox.edit("src/lib.rs", "a + b", "a * b");
    sandbox.covrel("run -q").exits(100).says("left: 1");
    sandbox.covrel("collect -q").exits(100).says("one t::a");
    sandbox
        .edit("src/lib.rs", "a * b", "a +")
        .covrel("collect -q")
        .exits(101)
        .says("expected expression");
    sandbox.covrel("select -q -v").exits(2);
}

#[test]
fn verbose_names_each_child_and_each_stage() {
    let ran = Sandbox::with_tests("#[test] fn a() { add(1, 1); }").covrel("run -v");
    ran.succeeds().says("metadata --format-version=1").says("nextest run");
    for stage in ["load", "refresh", "plan", "execute", "record"] {
        ran.says(&format!("Timed {stage}: "));
    }
}

#[test]
fn a_warning_that_several_stages_find_is_given_once() {
    let sandbox = Sandbox::with_tests("#[test] fn a() { add(1, 1); } #[test] fn b() {}");
    sandbox.write("covrel.toml", "[[inputs]]\npaths = ['data']\ntests = 'test(=t::b)'");
    sandbox.covrel("collect -E test(=t::a)").succeeds();
    let gate = sandbox.write("src/more.txt", "").covrel("report --fail-under 1");
    assert_eq!(gate.succeeds().stderr.matches("matches no test in the part").count(), 1);
}
