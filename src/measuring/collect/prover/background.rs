//! Compiling the remaining test binaries while the first wave of tests runs.

use std::process::{Child, Stdio};

use super::Prover;
use crate::error::Result;
use crate::events;
use crate::measuring::collect::witnessing::WantedRoots;
use crate::measuring::collect::{Session, built};
use crate::platform::watchdog;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{nextest, process};

/// A build that goes on while tests run. It is ended when this is dropped.
pub struct Background {
    cargo: Child,
    _scratch: Scratch,
}

impl Prover {
    /// Starts to compile all that is waiting. The next build finds that done, and reports any error.
    pub fn start_the_rest(&self, workspace: &Workspace, session: &Session) -> Result<Background> {
        let compiled = self.waiting_positions().into_iter().collect();
        let mut orders = self.orders(workspace, &WantedRoots { compiled, ..Default::default() });
        orders.is_background = true;
        // The wrapper removes the output of what it declines, so it must not decline anything that the
        // running tests use.
        orders.roots.retain(|root| !self.is_linked(&root.id));
        if self.wanted.has_all_programs {
            orders.roots.retain(|root| root.is_test);
            orders.declined_packages.clear();
        }

        let instrumentation =
            built::instrumentation(workspace, &self.request, &session.cargo_config)?;
        let scratch = session.scratch.another()?;
        let mut command = nextest::build_command(
            workspace,
            &self.request,
            &self.nextest,
            Some(&instrumentation.with_orders(orders)),
            &scratch.path,
        )?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Background { cargo: process::spawn(&mut command)?, _scratch: scratch })
    }
}

impl Background {
    pub fn finish(mut self) {
        events::survive("build in the background", self.cargo.wait());
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let is_running = matches!(self.cargo.try_wait(), Ok(None));
        if is_running {
            watchdog::end_children();
            events::survive("end the build in the background", self.cargo.wait());
        }
    }
}
