//! Random functions in which each line records that it ran, and any line may panic.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::reported;
use crate::support::Sandbox;

/// `step` panics once the fuel of `run` is spent, and else gives a number below 8.
const RECORDER: &str = r#"
use std::sync::Mutex;
pub static RAN: Mutex<Vec<u32>> = Mutex::new(Vec::new());
thread_local!(static STATE: std::cell::Cell<(u64, i32)> = Default::default());
pub fn step(line: u32) -> usize {
    RAN.lock().unwrap().push(line);
    let (seed, fuel) = STATE.get();
    STATE.set((seed.wrapping_mul(6364136223846793005).wrapping_add(1), fuel - 1));
    assert!(fuel != 0);
    (seed >> 40) as usize % 8
}
pub fn run(seed: u64, fuel: i32, function: fn() -> Option<()>) {
    STATE.set((seed, fuel));
    let _ = std::panic::catch_unwind(function);
}
"#;

/// `@` is a step, and `$` a block.
const SIMPLE: [&str; 6] =
    ["@;", "let _a = @;", "[1; 7].get(@)?;", "assert!(@ < 7);", "[1; 7][@];", "max(\n@,\n@,\n);"];
const COMPOUND: [&str; 11] = [
    "if @ < 4 {\n$}",
    "if @ < 4 {\n$} else {\n$}",
    "if @ < 4\n&& @ < 6 {\n$}",
    "if @ < 2 {\n@;\nreturn None;\n}",
    "if @ < 2 {\n@;\npanic!();\n}",
    "let 1.. = @ else {\n$return None;\n};",
    "match @ % 3 {\n0 => {\n$}\n1\nif @ < 4 => {\n$}\n_ => {\n$}\n}",
    "for _ in 0..@ % 4 {\n$}",
    "for _ in 0..3 {\n$if @ < 4 {\ncontinue;\n}\n$}",
    "while @ < 5 {\n$}",
    "loop {\n$if @ < 4 {\n@;\nbreak;\n}\n$}",
];

fn block(generator: &mut ChaCha8Rng, depth: u32) -> String {
    let mut text = String::new();
    for _ in 0..generator.random_range(1..=2) {
        let is_compound = depth > 0 && generator.random_bool(0.5);
        let choices = if is_compound { &COMPOUND[..] } else { &SIMPLE };
        let mut parts = choices[generator.random_range(0..choices.len())].split('$');
        text.extend(parts.next());
        for part in parts {
            text += &(block(generator, depth - 1) + part);
        }
        text += "\n";
    }
    text
}

#[test]
fn no_line_is_covered_that_did_not_run_and_none_that_ran_is_called_missed() {
    let generator = &mut ChaCha8Rng::seed_from_u64(1);
    let mut source = "#![allow(warnings)]\npub mod recorder;\nuse std::cmp::max;\n".to_owned();
    let mut calls = String::new();
    for number in 0..300 {
        let body = block(generator, 3) + &block(generator, 3);
        source += &format!("pub fn f{number}() -> Option<()> {{\n{body}@;\nNone\n}}\n");
        for _ in 0..generator.random_range(1..=2) {
            let seed: u64 = generator.random();
            let fuel = generator.random_range(0..8);
            calls += &format!("run({seed}, {fuel}, one::f{number});\n");
        }
    }
    let sandbox = Sandbox::library(&source.replace('@', "recorder::step(line!())"));
    let test = format!(
        r#"use one::recorder::*;
        #[test] fn all() {{
            std::panic::set_hook(Box::new(|_| ()));
            {calls}
            std::fs::write("target/ran", format!("{{:?}}", RAN.lock().unwrap())).unwrap();
        }}"#
    );
    sandbox.write("src/recorder.rs", RECORDER).write("tests/t.rs", test);

    let (counts, in_doubt) = reported(&sandbox, "");
    let ran: Vec<usize> = serde_json::from_str(&sandbox.read("target/ran")).unwrap();
    let steps = source.lines().zip(1..).filter(|(line, _)| line.contains('@'));
    let (run, not_run): (Vec<usize>, Vec<usize>) =
        steps.map(|(_, number)| number).partition(|number| ran.contains(number));
    let is_covered = |number: &usize| counts.get(number).is_some_and(|&count| count > 0);
    assert_eq!(not_run.into_iter().find(is_covered), None);
    let uncovered: Vec<_> = run.iter().filter(|number| !is_covered(number)).collect();
    assert_eq!(uncovered.iter().find(|number| !in_doubt.contains(number)), None);
    assert!(uncovered.len() * 20 < run.len(), "{} of {}", uncovered.len(), run.len());
}
