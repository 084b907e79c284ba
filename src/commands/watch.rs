use std::io::{self, Read};
use std::sync::mpsc;

use super::flags::{ProjectFlags, RunFlags};
use crate::error::{Exit, Result};
use crate::pipeline::Taking;
use crate::pipeline::tasks::watch::{self, Key};
use crate::platform::SingleKeys;
use crate::toolchain::cancel;

/// On every save, run the tests that it can affect
#[derive(clap::Args)]
#[command(after_help = "Keys: `a` runs all tests, `f` those that failed, and `q` quits.

Example:\n  cargo covrel watch --workspace")]
pub struct Watch {
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Watch {
    pub fn execute(self) -> Result<Exit> {
        let (selection, mut settings) = self.run.request(true);
        settings.puts_failures_first = true;
        settings.reads_keys = true;
        // In this order, the terminal is restored before a second Ctrl-C ends us.
        let _single_keys = SingleKeys::start()?;
        cancel::on_signals()?;
        let (sender, keys) = mpsc::channel();
        std::thread::spawn(move || {
            let mut pressed = io::stdin().lock().bytes().map_while(Result::ok).filter_map(key);
            pressed.try_for_each(|key| sender.send(key))
        });
        watch::watch(&self.project.into(), (selection, settings), &keys)
    }
}

fn key(byte: u8) -> Option<Key> {
    match byte {
        b'a' => Some(Key::Run(Taking::All)),
        b'f' => Some(Key::Run(Taking::Failed)),
        b'q' => Some(Key::Quit),
        _ => None,
    }
}
