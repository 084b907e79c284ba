use std::io::{self, Read};
use std::sync::mpsc;

use super::flags::{ProjectFlags, RunFlags};
use crate::error::{Exit, Result};
use crate::pipeline::RunMode;
use crate::pipeline::tasks::watch::{self, KeyPress};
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
        // Reading stdin blocks, so it has a thread to itself, which ends with the process.
        std::thread::spawn(move || {
            let bytes = io::stdin().lock().bytes().map_while(Result::ok);
            for key in bytes.filter_map(key) {
                if sender.send(key).is_err() {
                    break;
                }
            }
        });
        watch::watch(&self.project.into(), selection, settings, &keys)
    }
}

fn key(byte: u8) -> Option<KeyPress> {
    match byte {
        b'a' => Some(KeyPress::Run(RunMode::All)),
        b'f' => Some(KeyPress::Run(RunMode::Failed)),
        b'q' => Some(KeyPress::Quit),
        _ => None,
    }
}
