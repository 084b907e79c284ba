//! No module of ours: the crate that the self-check edits. Each test depends on one thing.
#![allow(warnings)]

use std::hint::black_box;

fn answer() -> u32 {
    1 /* code */
}

fn start(words: &[&str]) {
    let _ = std::process::Command::new(words[0]).args(&words[1..]).output();
}

#[test]
fn code() {
    black_box(answer());
}

#[test]
#[should_panic(expected = "1" /* declaration */)]
fn declaration() {
    panic!("1");
}

#[test]
fn inclusion() {
    black_box(include_str!("included.txt"));
}

#[test]
fn file() {
    std::fs::read("read.txt").unwrap();
}

#[test]
fn metadata() {
    black_box(std::fs::metadata("measured.txt").unwrap().len());
}

#[test]
fn variable() {
    black_box(std::env::var_os("SELF_CHECK_VARIABLE"));
}

#[test]
fn child() {
    start(if cfg!(windows) { &["cmd", "/c", "type childs.txt"] } else { &["cat", "childs.txt"] });
}

#[test]
fn foreign_function() {
    extern "C" {
        fn fopen(path: *const u8, mode: *const u8) -> usize;
    }
    unsafe { fopen(b"by-c.txt\0".as_ptr(), b"r\0".as_ptr()) };
}

#[test]
fn script() {
    black_box(env!("FROM_SCRIPT"));
}

#[test]
fn starter() {
    start(if cfg!(windows) { &["cmd", "/c", "exit"] } else { &["true"] });
}

#[test]
fn idle() {}
