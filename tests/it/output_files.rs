//! A file of the user's is replaced whole or not at all, and stays the kind of file that it was.

use crate::support::{COVREL, Ran, Sandbox};

fn sandbox() -> Sandbox {
    Sandbox::imported(2, &[("a b", 1.0, &[0])])
}

/// Runs a script in which `covrel` is the binary.
fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    let script = format!("set -e; covrel() {{ \"$0\" \"$@\"; }}; {script}");
    Ran::of(sandbox.command("sh").args(["-c", &script, COVREL]))
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let sandbox = sandbox();
    sandbox.write("use.info", "SF:src/lib.rs\nDA:1,5\nend_of_record\n");
    sandbox.covrel("learn use.info -o out/file").succeeds();
    let old = sandbox.read("out/file");
    for command in ["export", "init --force", "report --html", "learn --add use.info", "schema"] {
        let ran = shell(&sandbox, &format!("ulimit -f 0; covrel {command} -o out/file"));
        ran.exits(1).says("cannot write `out/file`").says("ulimit -f");
        assert_eq!(sandbox.read("out/file"), old, "{command}");
        assert_eq!(shell(&sandbox, "ls -A out").lines(), ["file"], "{command}");
    }
}

#[test]
fn links_are_followed_and_modes_are_kept() {
    let sandbox = sandbox();
    let script = "umask 027; mkdir real; echo old > real/old; chmod 604 real/old
        ln -s real/old link; ln -s link chain; ln -s real/new dangling
        covrel export -o chain; covrel export -o dangling
        stat -c %a real/old real/new; readlink chain link dangling; ls -A real";
    let expected = ["604", "640", "link", "real/old", "real/new", "new", "old"];
    assert_eq!(shell(&sandbox, script).succeeds().lines(), expected);
    let exported = sandbox.covrel("export").stdout;
    assert_eq!(sandbox.read("real/old"), exported);
    assert_eq!(sandbox.read("real/new"), exported);
    shell(&sandbox, "ln -s loop loop; covrel export -o loop").exits(1).says("circle");
    sandbox.covrel("export -o real").exits(1).says("Is a directory");
}

#[test]
fn devices_and_pipes_are_written_to() {
    let sandbox = sandbox();
    let exported = sandbox.covrel("export").stdout;
    for script in [
        "covrel export -o /dev/null; covrel export -o /dev/stdout",
        "mkfifo pipe; cat pipe & covrel export -o pipe; wait; test -p pipe",
    ] {
        assert_eq!(shell(&sandbox, script).succeeds().stdout, exported);
    }
    let script = "echo before > log; { covrel export -o /dev/stdout; echo after; } >> log";
    shell(&sandbox, script).succeeds();
    assert_eq!(sandbox.read("log"), format!("before\n{exported}after\n"));
}
