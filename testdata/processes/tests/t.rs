use std::io::Read;
use std::process::{Command, Stdio};

use processes::steps;

fn program(count: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_processes"));
    command.arg(count).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

#[test]
#[should_panic]
fn panics_as_it_should() {
    steps(1);
    panic!();
}

#[test]
fn panics() {
    steps(2);
    panic!();
}

#[test]
fn exits_with_an_error() {
    steps(3);
    std::process::exit(1);
}

#[test]
fn aborts() {
    steps(4);
    std::process::abort();
}

#[test]
fn hangs() {
    steps(5);
    loop {
        std::thread::park();
    }
}

#[test]
fn forks() {
    extern "C" {
        fn fork() -> i32;
        fn wait(status: *mut i32) -> i32;
    }
    steps(4);
    // SAFETY: the child only counts and exits.
    let child = unsafe { fork() };
    if child == 0 {
        steps(2);
        std::process::exit(0);
    }
    // SAFETY: the pointer is to a live integer.
    assert_eq!(unsafe { wait(&mut 0) }, child);
}

#[test]
fn kills_its_child() {
    let mut child = program("7").spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn starts_the_program_twenty_times() {
    let children: Vec<_> = (0..20).map(|_| program("1").spawn().unwrap()).collect();
    for child in children {
        assert!(child.wait_with_output().unwrap().status.success());
    }
}

#[test]
fn counts_from_eight_threads() {
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| steps(100_000)))));
}
