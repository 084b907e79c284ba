//! `--help` and completions.

use crate::support::Sandbox;

#[test]
fn every_command_has_an_example_and_completions() {
    let sandbox = Sandbox::empty();
    let listing = sandbox.covrel("--help").succeeds().lines();
    let rows = listing
        .iter()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<_> = rows
        .filter_map(|row| row.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.contains(&"select"));
    let script = sandbox.covrel("completions bash");
    for command in commands {
        let help = sandbox.covrel(&format!("{command} --help"));
        let (_, example) = help.succeeds().stdout.split_once("\nExample").expect(command);
        assert!(example.contains(&format!("cargo covrel {command}")), "{command}");
        assert!(script.succeeds().stdout.contains(&format!(",{command})")), "{command}");
    }
}
