//! Each test depends on one thing. bench/systems.py edits those in turn.

use std::fs;
use std::hint::black_box;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

fn program(argument: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_systems"));
    command.arg(argument).stdin(Stdio::null());
    command
}

#[test]
fn idle() {}

#[test]
#[should_panic]
fn panics() {
    panic!();
}

#[test]
fn calls_first() {
    black_box(systems::first());
}

#[test]
fn calls_second() {
    black_box(systems::second());
}

#[test]
fn reads() {
    fs::read("data/read.txt").unwrap();
}

#[test]
fn reads_neighbour() {
    fs::read("data/neighbours.txt").unwrap();
}

#[test]
fn reads_in_other_case() {
    fs::read("DATA/Spelled.TXT").or_else(|_| fs::read("data/spelled.txt")).unwrap();
}

#[test]
fn checks() {
    black_box(Path::new("data/missing.txt").exists());
    black_box(Path::new("data/read.txt").exists());
}

#[test]
fn measures() {
    black_box(fs::metadata("data/measured.txt").unwrap().len());
}

#[test]
fn lists() {
    black_box(fs::read_dir("data/folder").unwrap().count());
}

#[test]
fn measures_listing() {
    for entry in fs::read_dir("data/folder").unwrap() {
        black_box(entry.unwrap().metadata().unwrap().len());
    }
}

#[test]
fn writes_back() {
    let text = fs::read("data/rewritten.txt").unwrap();
    fs::write("data/rewritten.txt", text).unwrap();
}

#[test]
fn uses_temporary_folder() {
    let folder = std::env::temp_dir().join(format!("systems-{}", std::process::id()));
    fs::create_dir_all(folder.join("inner")).unwrap();
    fs::write(folder.join("inner/a"), "a").unwrap();
    fs::rename(folder.join("inner/a"), folder.join("b")).unwrap();
    fs::copy(folder.join("b"), folder.join("inner/c")).unwrap();
    assert_eq!(fs::read(folder.join("inner/c")).unwrap(), b"a");
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn reads_variable() {
    black_box(std::env::var_os("Of_Test"));
}

#[test]
fn child_reads() {
    assert!(program("read").output().unwrap().status.success());
}

#[test]
fn child_reads_variable() {
    assert!(program("variable").output().unwrap().status.success());
}

#[test]
fn child_exits() {
    assert!(program("exit").output().unwrap().status.success());
}

#[test]
fn child_is_killed() {
    let mut child = program("wait").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn serves_itself() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    TcpStream::connect(server.local_addr().unwrap()).unwrap();
}

#[test]
fn starts_other_program() {
    Command::new("hostname").output().unwrap();
}

#[test]
fn calls_unknown_function() {
    extern "C" {
        fn fopen(path: *const u8, mode: *const u8) -> usize;
    }
    unsafe { fopen(b"data/by-c.txt\0".as_ptr(), b"r\0".as_ptr()) };
}

/// While there is a file `slow`, it adds to the file `beats` for a minute.
#[test]
fn beats() {
    for _ in 0..if Path::new("slow").exists() { 600 } else { 0 } {
        let mut file = fs::File::options().append(true).create(true).open("target/beats").unwrap();
        std::io::Write::write_all(&mut file, b".").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}
