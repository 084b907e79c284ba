//! Reading single keys from a terminal, and leaving it as it was however we end or stop.

#![expect(unsafe_code, reason = "a signal that ends us leaves no time for another thread to act")]

use std::io::{self, Stdin};
use std::sync::Arc;

use rustix::process::getpgrp;
use rustix::termios::{self, LocalModes, OptionalActions, Termios};
use signal_hook::SigId;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::low_level::{emulate_default_handler, register, unregister};

/// While it lives, a terminal passes on each key as it is pressed, and does not show it.
pub struct SingleKeys {
    /// The terminal, and the handler that sets our mode again after `fg`. `None` if stdin is not a terminal.
    active: Option<(Arc<Terminal>, SigId)>,
}

struct Terminal {
    stdin: Stdin,
    usual: Termios,
    single_keys: Termios,
}

impl SingleKeys {
    /// SIGINT and SIGTERM then only restore the terminal. The caller must add the handlers that end
    /// the program, which run after these.
    pub fn start() -> io::Result<Self> {
        let stdin = io::stdin();
        let Ok(usual) = termios::tcgetattr(&stdin) else { return Ok(Self { active: None }) };
        let mut single_keys = usual.clone();
        single_keys.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        let terminal = Arc::new(Terminal { stdin, usual, single_keys });

        for signal in [SIGINT, SIGTERM] {
            on_signal(signal, &terminal, |terminal, _| terminal.set(&terminal.usual))?;
        }
        for signal in [SIGQUIT, SIGHUP, SIGTSTP] {
            on_signal(signal, &terminal, |terminal, signal| {
                terminal.set(&terminal.usual);
                let _ = emulate_default_handler(signal);
            })?;
        }
        // A shell sets its own mode while we are stopped, and does not bring ours back.
        let resuming =
            on_signal(SIGCONT, &terminal, |terminal, _| terminal.set(&terminal.single_keys))?;
        terminal.set(&terminal.single_keys);
        Ok(Self { active: Some((terminal, resuming)) })
    }
}

impl Drop for SingleKeys {
    fn drop(&mut self) {
        if let Some((terminal, resuming)) = &self.active {
            unregister(*resuming);
            terminal.set(&terminal.usual);
        }
    }
}

impl Terminal {
    fn set(&self, mode: &Termios) {
        // In the background the terminal is another job's, and a change would stop us with SIGTTOU.
        if termios::tcgetpgrp(&self.stdin).is_ok_and(|foreground| foreground != getpgrp()) {
            return;
        }
        // If the terminal refuses, keys still arrive once the user presses Enter.
        let _ = termios::tcsetattr(&self.stdin, OptionalActions::Now, mode);
    }
}

fn on_signal(
    signal: i32,
    terminal: &Arc<Terminal>,
    action: fn(&Terminal, i32),
) -> io::Result<SigId> {
    let terminal = Arc::clone(terminal);
    // SAFETY: the actions in this file neither lock nor allocate, and their calls are all
    // async-signal-safe. <https://man7.org/linux/man-pages/man7/signal-safety.7.html>
    unsafe { register(signal, move || action(&terminal, signal)) }
}
