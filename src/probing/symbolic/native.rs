//! Running inputs in the native driver.

use std::time::Instant;

use super::evidence::NativeRun;
use super::target::Target;
use crate::error::{Error, Result};
use crate::model::operation::Value;
use crate::probing::driver::{Ask, Driver, Outcome, Worker};

pub struct Native<'a> {
    pub driver: &'a Driver,
    pub worker: Worker<'a>,
    pub target: &'a Target<'a>,
}

impl Native<'_> {
    /// Starts a new worker, so that the next call is the first of its process.
    pub fn restart(&mut self) -> Result<()> {
        self.worker = self.driver.worker()?;
        Ok(())
    }

    /// Runs `inputs` in order. It stops after one that hangs, or that ends after the deadline.
    pub fn run(
        &mut self,
        entry: usize,
        inputs: &[impl AsRef<[u8]>],
        deadline: Instant,
    ) -> Result<Vec<NativeRun>> {
        let mut replays = Vec::with_capacity(inputs.len());
        let mut cut_short = false;
        let ran = self.worker.run(entry, inputs, Ask::Run, |reply| {
            cut_short = reply.has_hung || Instant::now() >= deadline;
            let counts = self.target.counts(reply.counters());
            replays.push(NativeRun { outcome: reply.outcome, counts });
            // An error is the one way to end a batch early.
            if cut_short { Err(Error::unfinished("the batch was cut short")) } else { Ok(()) }
        });
        if !cut_short {
            ran?;
        }
        Ok(replays)
    }

    /// The values of an input's derived inputs.
    pub fn derived(&mut self, entry: usize, input: &[u8]) -> Result<Vec<Value>> {
        let mut derived = Vec::new();
        self.worker.run(entry, &[input], Ask::Derive, |reply| {
            derived = reply.derived;
            Ok(())
        })?;
        Ok(derived)
    }

    /// Whether the call passes, and the `Debug` text of its result if it has one.
    pub fn describe(&mut self, entry: usize, input: &[u8]) -> Result<(bool, Option<String>)> {
        let mut described = (false, None);
        self.worker.run(entry, &[input], Ask::Describe, |reply| {
            described = (reply.outcome == Outcome::Passed, reply.text);
            Ok(())
        })?;
        Ok(described)
    }
}
