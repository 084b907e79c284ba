//! Running inputs in the driver. Its process is started again after an abort or a hang.

use std::io::{self, BufReader, Read, Write};
use std::time::Duration;

use camino::Utf8Path;

use super::{Driver, wire};
use crate::error::{Error, Result};
use crate::model::operation::Value;
use crate::platform::Socket;
use crate::toolchain::driver::Process;

/// How long a worker may take to start, which no operation's timeout should have to cover.
const STARTUP: Duration = Duration::from_secs(60);
/// No honest reply is this long.
const LONGEST_REPLY: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Ask {
    Run = wire::RUN,
    /// Run, and return the result's `Debug` text too.
    Describe = wire::DESCRIBE,
    /// Stop before the call, and return the derived values.
    Derive = wire::DERIVE,
    /// Run, and return counters beside a trace, and a word for the result.
    Observe = wire::OBSERVE,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// A bound, a derived value or `assume` rejected the input, so there was no call.
    Outside,
    CheckFailed,
    /// A thread of the call panicked, or `check` did.
    Panicked(String),
    Aborted(String),
    Hung,
    /// Confinement stood in its way, so how it ended says nothing of the code. The text follows
    /// "tried to", and is of the first such call in its process.
    Refused(String),
}

impl Outcome {
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Passed | Self::Outside | Self::Refused(_))
    }
}

pub struct Reply<'a> {
    pub outcome: Outcome,
    /// Whether it took the whole timeout, as a call that was refused can too.
    pub has_hung: bool,
    /// What the flavour recorded of the call alone. Empty after an abort or a hang.
    pub trace: &'a [u8],
    counters: &'a [u8],
    pub text: Option<String>,
    pub derived: Vec<Value>,
}

impl Reply<'_> {
    /// The index and count of each counter that moved.
    pub fn counters(&self) -> impl Iterator<Item = (usize, u64)> {
        let (records, _) = self.counters.as_chunks::<12>();
        records.iter().map(|&[a, b, c, d, count @ ..]| {
            (u32::from_le_bytes([a, b, c, d]) as usize, u64::from_le_bytes(count))
        })
    }
}

pub struct Worker<'a> {
    driver: &'a Driver,
    running: Option<Running>,
    /// An `i64` for each block: 0, or if it starts a function, its distance from `covrel_call_begins`.
    pub trace_layout: Vec<u8>,
    /// A raw profile in which each counter holds its index plus one.
    pub counter_layout: Vec<u8>,
    /// A call that takes longer has hung, even if its operation allows more.
    pub longest_call: Duration,
    filter: Vec<u8>,
}

pub struct Sifted {
    pub news: Vec<Novelty>,
    /// The route of each call, if routes were asked for.
    pub routes: Vec<Route>,
}

/// The edges that a call took. One that did not pass has none.
pub struct Route(Vec<[u8; 4]>);

impl Route {
    /// The edges, in ascending order.
    pub fn edges(&self) -> impl Iterator<Item = u32> {
        self.0.iter().copied().map(u32::from_le_bytes)
    }

    pub fn takes(&self, edge: u32) -> bool {
        self.0.binary_search_by_key(&edge, |&taken| u32::from_le_bytes(taken)).is_ok()
    }

    /// See [`wire::SIFT_WITH_ROUTES`].
    fn all_in(trace: &[u8]) -> Vec<Self> {
        let (mut words, _) = trace.as_chunks();
        let next = || {
            let count = u32::from_le_bytes(*words.split_off_first()?);
            Some(Self(words.split_off(..count as usize)?.to_vec()))
        };
        std::iter::from_fn(next).collect()
    }
}

/// A call that did something new to its process.
pub struct Novelty {
    /// The position of the call in its batch.
    pub position: usize,
    /// How many edges it took.
    pub edges: u32,
    pub has_new_edge: bool,
}

struct Running {
    process: Process,
    socket: BufReader<Socket>,
    /// The last reply's detail, trace and counters.
    body: [Vec<u8>; 3],
    /// How many refusals there had been at the last reply.
    refusals: u32,
    /// How many refusals came before `main`, and so are no call's.
    refusals_at_start: u32,
}

impl Driver {
    pub fn worker(&self) -> Result<Worker<'_>> {
        let running = Running::start(self, &[])?;
        let [_, trace_layout, counter_layout] = running.body.clone();
        Ok(Worker {
            driver: self,
            running: Some(running),
            trace_layout,
            counter_layout,
            longest_call: Duration::MAX,
            filter: Vec::new(),
        })
    }
}

impl Worker<'_> {
    /// Sets the number that each block of the layout is traced as. 0 leaves it out.
    pub fn trace_as(&mut self, numbers: &[u32]) {
        self.filter = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
        self.running = None;
    }

    /// Runs each buffer once, in order, until `each` returns an error.
    pub fn run(
        &mut self,
        operation: usize,
        mut buffers: &[impl AsRef<[u8]>],
        ask: Ask,
        mut each: impl FnMut(Reply<'_>) -> Result<()>,
    ) -> Result<()> {
        let (timeout, derived_types) = &self.driver.operations[operation];
        while !buffers.is_empty() {
            let mut running = match self.running.take() {
                Some(running) => running,
                None => Running::start(self.driver, &self.filter)?,
            };
            running.process.forget_stderr()?;
            running.socket.get_ref().set_read_timeout(Some(self.longest_call.min(*timeout)))?;
            // If the worker has died, the first reply says so.
            let _ = running.send(ask as u8, operation, buffers);
            while !buffers.is_empty() && running.process.is_running() {
                let refusals_before = running.refusals;
                let outcome = running.next_outcome(&self.driver.directory)?;
                let was_refused = running.refusals != refusals_before;
                let follows_a_refusal = refusals_before != running.refusals_at_start;
                if outcome.is_failure() && follows_a_refusal && !was_refused {
                    // That refusal may have left a lock poisoned, or a file unopened. So the input
                    // fails only if it does in a new process.
                    running.process.end()?;
                    break;
                }
                buffers = &buffers[1..];

                let [mut detail, trace, counters] = running.body.each_ref().map(Vec::as_slice);
                let has_hung = outcome == Outcome::Hung;
                let mut reply =
                    Reply { outcome, has_hung, trace, counters, text: None, derived: Vec::new() };
                if ask == Ask::Derive && reply.outcome == Outcome::Passed {
                    reply.derived =
                        derived_types.iter().map(|&ty| Value::decode(ty, &mut detail)).collect();
                }
                if was_refused {
                    let attempt = running.process.refusals.first();
                    let root = format!("`{}/", self.driver.directory);
                    reply.outcome = Outcome::Refused(attempt.replacen(&root, "`", 1));
                } else if !matches!(reply.outcome, Outcome::Panicked(_)) && !detail.is_empty() {
                    reply.text = Some(String::from_utf8_lossy(detail).into_owned());
                }
                each(reply)?;
            }
            self.running = running.process.is_running().then_some(running);
        }
        Ok(())
    }

    /// Runs `count` buffers that stand end to end, in a driver with edges. Returns `None` if one
    /// aborted, or if together they took as long as a call that hangs.
    pub fn sift(
        &mut self,
        operation: usize,
        buffers: &[u8],
        count: usize,
        with_routes: bool,
    ) -> Result<Option<Sifted>> {
        let mut running = match self.running.take() {
            Some(running) => running,
            None => Running::start(self.driver, &[])?,
        };
        running.process.forget_stderr()?;
        let (timeout, _) = self.driver.operations[operation];
        running.socket.get_ref().set_read_timeout(Some(self.longest_call.min(timeout)))?;
        let ask = if with_routes { wire::SIFT_WITH_ROUTES } else { wire::SIFT };
        let header = header(ask, operation, count, buffers.len() / count.max(1));
        let sent =
            [&header, buffers].iter().try_for_each(|part| running.socket.get_mut().write_all(part));
        if sent.and_then(|()| running.receive()).is_err() {
            return Ok(None);
        }
        let [detail, trace, _] = &running.body;
        let (words, _) = detail.as_chunks::<4>();
        let (records, _) = words.as_chunks();
        let news = records.iter().map(|words| {
            let [position, edges, is_new] = words.map(u32::from_le_bytes);
            Novelty { position: position as usize, edges, has_new_edge: is_new == 1 }
        });
        let sifted = Sifted { news: news.collect(), routes: Route::all_in(trace) };
        self.running = Some(running);
        Ok(Some(sifted))
    }
}

fn header(ask: u8, operation: usize, count: usize, len: usize) -> Vec<u8> {
    [ask.into(), operation, count, len].map(|word| (word as u32).to_le_bytes()).concat()
}

/// A panic's message without a place in the generated source, or the path of the workspace.
fn as_the_user_sees(message: String, root: &Utf8Path) -> String {
    if message.is_empty() {
        return "unwound without a message, as `resume_unwind` does".to_owned();
    }
    let Some(place) = message.strip_prefix("panicked at ") else { return message };
    match place.strip_prefix("src/main.rs:").and_then(|rest| rest.split_once(": ")) {
        Some((_, text)) => format!("panicked in `call` or `check`: {text}"),
        None => format!("panicked at {}", place.strip_prefix(&format!("{root}/")).unwrap_or(place)),
    }
}

impl Running {
    fn start(driver: &Driver, filter: &[u8]) -> Result<Self> {
        let (process, socket) = Process::start(
            &driver.executable,
            &driver.directory,
            &driver.environment,
            &driver.scratch.path,
            driver.confinement,
            driver.reporting,
            wire::REFUSALS_VARIABLE,
        )?;
        socket.set_read_timeout(Some(STARTUP))?;
        let socket = BufReader::with_capacity(1 << 16, socket);
        let mut running =
            Self { process, socket, body: Default::default(), refusals: 0, refusals_at_start: 0 };
        if running.receive().is_err() {
            let end = running.process.end()?;
            return Err(Error::unfinished(format!("the driver did not start: {end}"))
                .hint("check that `cargo test` can run the same code"));
        }
        running.refusals_at_start = running.refusals;
        if !filter.is_empty() {
            running.send(wire::FILTER, 0, &[filter])?;
        }
        Ok(running)
    }

    /// Waits for the end of the next call. The process is ended if the call has aborted or hung.
    fn next_outcome(&mut self, root: &Utf8Path) -> Result<Outcome> {
        let error = match self.receive() {
            Ok(wire::PASSED) => return Ok(Outcome::Passed),
            Ok(wire::OUTSIDE) => return Ok(Outcome::Outside),
            Ok(wire::CHECK_FAILED) => return Ok(Outcome::CheckFailed),
            Ok(_) => {
                let message = String::from_utf8_lossy(&self.body[0]).into_owned();
                return Ok(Outcome::Panicked(as_the_user_sees(message, root)));
            }
            Err(error) => error,
        };
        let end = self.process.end()?;
        self.body = Default::default();
        self.refusals = self.process.refusals.count();
        Ok(match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Outcome::Hung,
            _ => Outcome::Aborted(end),
        })
    }

    fn send(&mut self, ask: u8, operation: usize, buffers: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let len = buffers.first().map_or(0, |buffer| buffer.as_ref().len());
        let mut request = header(ask, operation, buffers.len(), len);
        for buffer in buffers {
            assert_eq!(buffer.as_ref().len(), len, "an operation's buffers have one length");
            request.extend_from_slice(buffer.as_ref());
        }
        self.socket.get_mut().write_all(&request)
    }

    /// Reads a reply into `body`, and returns its status.
    fn receive(&mut self) -> io::Result<u8> {
        let mut header = [[0; 4]; 5];
        self.socket.read_exact(header.as_flattened_mut())?;
        let [status, refusals, lengths @ ..] = header.map(|word| u32::from_le_bytes(word) as usize);
        if status > wire::PANICKED.into() || lengths.iter().any(|&len| len > LONGEST_REPLY) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        for (part, len) in self.body.iter_mut().zip(lengths) {
            part.resize(len, 0);
            self.socket.read_exact(part)?;
        }
        self.refusals = refusals as u32;
        Ok(status as u8)
    }
}
