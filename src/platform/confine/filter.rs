//! The seccomp filter. It stops the calls of the table, unless an argument shows one to be harmless.

use libc::{BPF_JEQ, BPF_JGT, BPF_JSET, sock_filter};

use super::calls::{self, Meaning};
use crate::platform::Reporting;

/// The flags with which opening a file can change it.
pub const CHANGING_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
const ACCESS_MODE: u32 = (libc::O_WRONLY | libc::O_RDWR) as u32;

/// `ioctl` requests that only read, or set a flag of the descriptor. They are older than the bits by which
/// a request tells its direction.
const HARMLESS_REQUESTS: [libc::Ioctl; 7] = [
    libc::TCGETS,
    libc::TIOCGWINSZ,
    libc::TIOCGPGRP,
    libc::FIONREAD,
    libc::FIONBIO,
    libc::FIOCLEX,
    libc::FIONCLEX,
];

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

const STOP: sock_filter = statement(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF);
const ALLOW: sock_filter = statement(libc::BPF_RET, libc::SECCOMP_RET_ALLOW);

pub fn program(reporting: Reporting) -> Vec<sock_filter> {
    let mut code = vec![load(ARCHITECTURE)];
    code.extend(unless(BPF_JEQ, calls::ARCHITECTURE, &[STOP]));
    code.push(load(NUMBER));
    code.extend(when(BPF_JGT, calls::NEWEST as u32, &[STOP]));
    for (number, meaning) in calls::all() {
        let mut decision = exemptions(meaning, reporting);
        decision.push(STOP);
        code.extend(when(BPF_JEQ, number as u32, &decision));
    }
    code.push(ALLOW);
    code
}

/// Code that allows the harmless uses of a call, and those that can be left to Landlock.
fn exemptions(meaning: Meaning, reporting: Reporting) -> Vec<sock_filter> {
    let mut code = Vec::new();
    let trusts_landlock = reporting == Reporting::Partial;
    match meaning {
        Meaning::Open(_, flags) => {
            code.push(load(low_half(flags)));
            code.extend(unless(BPF_JSET, CHANGING_FLAGS as u32, &[ALLOW]));
            if trusts_landlock {
                // `O_TRUNC` alone empties a file too, which Landlock sees only from Linux 6.2.
                code.extend(unless(BPF_JSET, libc::O_TRUNC as u32, &[ALLOW]));
                code.push(statement(libc::BPF_ALU | libc::BPF_AND, ACCESS_MODE));
                code.extend(when(BPF_JEQ, libc::O_WRONLY as u32, &[ALLOW]));
                code.extend(when(BPF_JEQ, libc::O_RDWR as u32, &[ALLOW]));
            }
        }
        Meaning::Create(_) | Meaning::Remove(_) | Meaning::Rename(..) | Meaning::Link(..)
            if trusts_landlock =>
        {
            code.push(ALLOW);
        }
        Meaning::Control => {
            code.push(load(low_half(1)));
            for request in HARMLESS_REQUESTS {
                code.extend(when(BPF_JEQ, request as u32, &[ALLOW]));
            }
        }
        Meaning::Socket => {
            code.push(load(low_half(0)));
            code.extend(when(BPF_JEQ, libc::AF_UNIX as u32, &[ALLOW]));
        }
        // Without an address, it goes to the peer that the socket has.
        Meaning::Reach(address) => {
            code.push(load(low_half(address + 1)));
            code.extend(when(BPF_JEQ, 0, &[ALLOW]));
        }
        _ => {}
    }
    code
}

fn low_half(argument: usize) -> u32 {
    ARGUMENTS + 8 * argument as u32
}

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

/// Runs `body` if the word that was loaded last passes the test.
fn when(test: u32, value: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    let jump = sock_filter { jf: body.len() as u8, ..statement(libc::BPF_JMP | test, value) };
    [&[jump], body].concat()
}

/// Runs `body` if the word that was loaded last fails the test.
fn unless(test: u32, value: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    let jump = sock_filter { jt: body.len() as u8, ..statement(libc::BPF_JMP | test, value) };
    [&[jump], body].concat()
}
