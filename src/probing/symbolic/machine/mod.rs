//! The interpreter. It runs a function on one input, and notes how each decision followed from it.

mod access;
mod callables;
mod code;
mod lower;
mod memory;
mod outlook;
mod path;
mod program;
mod roles;
mod system;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::Instant;

use callables::{Callable, Callables};
use code::{Call, Routine, ScalarRef, Step};
use memory::Segment;
pub use outlook::Outlook;
use outlook::Surveyed;
pub use path::Decision;
use path::Path;
use program::Program;
use roles::Within;
use rustc_hash::FxHashMap;
use system::System;

use super::input_layout::InputLayout;
use super::term::{Scalar, Terms};
use crate::probing::ir::{Module, SymbolId};
use crate::probing::symbolic::obstacle::{Cause, Obstacle};

/// The limits of one run.
const MOST_STEPS: u64 = 30_000_000;
const MOST_NEW_TERMS: usize = 200_000;
const MOST_DECISIONS: usize = 10_000;
const MOST_FRAMES: usize = 10_000;
/// A run of so few steps may end after the deadline, so that every search has its first.
const SHORT_RUN: u64 = 500_000;

#[derive(Default)]
pub struct Run {
    /// What the function returned, unless it panicked or was stopped.
    pub result: Option<u128>,
    /// Whether the input was in the domain, so that the operation's call began.
    pub called: bool,
    /// If the call panicked, even if it caught the panic itself: a counter of each function that
    /// was running then.
    pub interrupted: Option<Vec<u32>>,
    /// The coverage counters of the call.
    pub counts: FxHashMap<u32, u64>,
    /// Why this run does not speak for all inputs that decide as it did.
    pub doubts: Vec<Obstacle>,
    /// What may run after the first of the doubts.
    pub outlook: Outlook,
    /// Whether it was stopped before its end.
    pub stopped: bool,
    pub steps: u64,
    returned: bool,
    read_a_static: bool,
}

/// Why a routine does not go on to its next step.
enum Stop {
    Unwind(Scalar),
    Blocked(Box<Obstacle>),
}

type Stopping<T> = Result<T, Stop>;

struct Frame {
    symbol: SymbolId,
    routine: Rc<Routine>,
    /// The step after the one that is running.
    next: usize,
    first_register: usize,
    slots: u64,
    /// The end of the stack before the call.
    stack_end: u64,
    /// The last two calls that measured code made on the way here.
    anchors: [u64; 2],
    within: Within,
}

impl Frame {
    fn position(&self) -> u64 {
        u64::from(self.symbol.0) << 32 | self.next as u64
    }

    fn pending_call(&self) -> Option<&Call> {
        match self.routine.steps.get(self.next.checked_sub(1)?)? {
            Step::Call(call) => Some(call),
            _ => None,
        }
    }
}

pub struct Machine<'a> {
    pub terms: Terms,
    program: Program<'a>,
    callables: Callables,
    path: Path,
    run: Run,
    frames: Vec<Frame>,
    registers: Vec<Scalar>,
    /// Arguments or results, between two frames.
    passing: Vec<Scalar>,
    exception: Scalar,
    /// When next to look at the limits, in steps.
    next_check: u64,
    most_terms: usize,
    most_decisions: usize,
    surveyed: Surveyed,
    pub deadline: Instant,
}

impl<'a> Machine<'a> {
    /// `counters` gives the number of the first counter in each array of them.
    pub fn new(
        module: &'a Module<'a>,
        counters: &'a FxHashMap<SymbolId, u32>,
        deadline: Instant,
    ) -> Self {
        Self {
            terms: Terms::new(),
            program: Program::new(module, counters),
            callables: Callables::new(module),
            path: Path::default(),
            run: Run::default(),
            frames: Vec::new(),
            registers: Vec::new(),
            passing: Vec::new(),
            exception: Scalar::NONE,
            next_check: 0,
            most_terms: 0,
            most_decisions: MOST_DECISIONS,
            surveyed: Surveyed::default(),
            deadline,
        }
    }

    /// The decisions of the last run.
    pub fn decisions(&self) -> &[Decision] {
        &self.path.decisions
    }

    /// Calls `entry` with a pointer to `input`.
    pub fn run(&mut self, entry: SymbolId, layout: &InputLayout, input: &[u8]) -> Run {
        self.program.memory.reset();
        self.path.restart(input.len());
        self.frames.clear();
        self.next_check = 0;
        self.most_terms = self.terms.len() + MOST_NEW_TERMS;
        let mut progress = self.start(entry, layout, input);
        loop {
            progress = match progress {
                Ok(()) if self.frames.is_empty() => {
                    self.run.result = self.passing.first().map(|result| result.bits);
                    break;
                }
                Ok(()) => self.resume(),
                Err(Stop::Unwind(exception)) if self.unwind(exception) => Ok(()),
                Err(Stop::Unwind(_)) => break,
                Err(Stop::Blocked(obstacle)) => {
                    self.doubt(*obstacle);
                    self.run.stopped = true;
                    if self.frames.is_empty() {
                        self.run.outlook.callees.push(entry);
                    }
                    break;
                }
            };
        }
        std::mem::take(&mut self.run)
    }

    /// What may run once a run of `input` has made so many `decisions`, and comes to the next.
    pub fn outlook_after(
        &mut self,
        entry: SymbolId,
        layout: &InputLayout,
        input: &[u8],
        decisions: usize,
    ) -> Run {
        self.most_decisions = decisions;
        let run = self.run(entry, layout, input);
        self.most_decisions = MOST_DECISIONS;
        run
    }

    fn start(&mut self, entry: SymbolId, layout: &InputLayout, input: &[u8]) -> Stopping<()> {
        let buffer = self.allocate(input.len() as u64, 16)?;
        for (offset, &byte) in input.iter().enumerate() {
            let term = layout.field_at(offset).map(|field| self.terms.input(offset as u32, field));
            let byte = Scalar { bits: byte.into(), term: term.unwrap_or_default() };
            self.store_at(buffer + offset as u64, 8, byte)?;
        }
        self.passing = vec![Scalar::fixed(buffer)];
        self.enter(entry)
    }

    /// Runs the innermost frame until it calls or returns.
    fn resume(&mut self) -> Stopping<()> {
        let top = self.frames.len() - 1;
        let Frame { mut next, first_register, slots, .. } = self.frames[top];
        let routine = Rc::clone(&self.frames[top].routine);
        let get = |machine: &Self, scalar: ScalarRef| match scalar {
            ScalarRef::Register(number) => machine.registers[first_register + number as usize],
            ScalarRef::Constant(number) => Scalar::fixed(routine.constants[number as usize]),
            ScalarRef::Slot(offset) => Scalar::fixed(slots + u64::from(offset)),
        };
        loop {
            let step = &routine.steps[next];
            next += 1;
            self.frames[top].next = next;
            self.spend(1)?;
            let (to, value) = match *step {
                Step::Compute { operator, operands: [a, b, c], to } => {
                    let operands = [get(self, a), get(self, b), get(self, c)];
                    (to, self.terms.compute(operator, operands))
                }
                Step::Copy { from, to } => (to, get(self, from)),
                Step::Load { pointer, offset, width, to } => {
                    (to, self.load(get(self, pointer), offset, width)?)
                }
                Step::Land { to } => (to, self.exception),
                _ => match self.act(step, get)? {
                    Flow::Next => continue,
                    Flow::Jump(label) => {
                        next = routine.labels[label as usize] as usize;
                        continue;
                    }
                    Flow::Leave => return Ok(()),
                },
            };
            self.registers[first_register + to as usize] = value;
        }
    }

    /// Takes a step that fills no register.
    #[inline]
    fn act(&mut self, step: &Step, get: impl Fn(&Self, ScalarRef) -> Scalar) -> Stopping<Flow> {
        match step {
            &Step::Store { pointer, offset, width, value } => {
                let address = self.pin(get(self, pointer))?.wrapping_add(offset.into());
                self.store_at(address, width, get(self, value))?;
            }
            Step::Count(counter) if !self.run.returned => {
                *self.run.counts.entry(*counter).or_default() += 1;
            }
            Step::Jump(label) => return Ok(Flow::Jump(*label)),
            &Step::Branch { condition, then, otherwise } => {
                let condition = get(self, condition);
                if !condition.is_fixed() {
                    self.branch(condition)?;
                }
                return Ok(Flow::Jump(if condition.bits == 1 { then } else { otherwise }));
            }
            Step::Switch(switch) => {
                return self.switch(switch, get(self, switch.value)).map(Flow::Jump);
            }
            Step::Call(call) => {
                let address = self.pin(get(self, call.callee))?;
                let callee =
                    self.program.function_at(address).ok_or_else(|| self.fault(address))?;
                self.pass(&call.arguments, get);
                return self.enter(callee).map(|()| Flow::Leave);
            }
            Step::Return(results) => {
                self.pass(results, get);
                self.leave();
                self.receive();
                return Ok(Flow::Leave);
            }
            Step::Resume(exception) => return Err(Stop::Unwind(get(self, *exception))),
            Step::Unreachable => return Err(self.unsupported("undefined behaviour")),
            Step::Unsupported(what) => return Err(self.unsupported(what)),
            _ => {}
        }
        Ok(Flow::Next)
    }

    fn pass(&mut self, sources: &[ScalarRef], get: impl Fn(&Self, ScalarRef) -> Scalar) {
        self.passing.clear();
        for &source in sources {
            self.passing.push(get(self, source));
        }
    }

    /// Calls a function with what is being passed.
    fn enter(&mut self, symbol: SymbolId) -> Stopping<()> {
        let routine = match self.callables.get(&mut self.program, symbol) {
            Callable::Routine(routine) => routine,
            Callable::System(system) => return self.stand_in(system),
            Callable::Unknown => {
                return Err(self.unsupported(&format!("a call of `{}`", self.program.name(symbol))));
            }
        };
        let Some(within) = self.admit(routine.role, routine.is_measured()) else {
            return self.stand_in(System::Nothing);
        };
        let (first_register, anchors) = self.frames.last().map_or((0, [0; 2]), |caller| {
            let anchors = if caller.routine.is_measured() {
                [caller.position(), caller.anchors[0]]
            } else {
                caller.anchors
            };
            (caller.first_register + caller.routine.registers as usize, anchors)
        });
        let needed = first_register + self.passing.len().max(routine.registers as usize);
        if self.registers.len() < needed {
            self.registers.resize(needed, Scalar::NONE);
        }
        self.registers[first_register..][..self.passing.len()].copy_from_slice(&self.passing);
        let memory = &mut self.program.memory;
        let stack_end = memory.end(Segment::Stack);
        let slots = memory.allocate(Segment::Stack, routine.frame_size, routine.frame_align);
        let slots =
            slots.filter(|_| self.frames.len() < MOST_FRAMES).ok_or_else(|| self.too_long())?;
        self.spend(routine.frame_size / 64)?;
        self.frames.push(Frame {
            symbol,
            routine,
            next: 0,
            first_register,
            slots,
            stack_end,
            anchors,
            within,
        });
        Ok(())
    }

    fn stand_in(&mut self, system: System) -> Stopping<()> {
        let arguments = [0, 1, 2].map(|n| self.passing.get(n).copied().unwrap_or_default());
        let result = self.system(system, arguments)?;
        self.passing.clear();
        self.passing.push(result);
        self.receive();
        Ok(())
    }

    fn leave(&mut self) {
        if let Some(frame) = self.frames.pop() {
            self.program.memory.pop_stack(frame.stack_end);
        }
    }

    /// Gives the innermost frame the results of its call.
    fn receive(&mut self) {
        let Some(frame) = self.frames.last() else { return };
        let results = frame.pending_call().map_or(0..0, |call| call.results.clone());
        for (register, &result) in results.zip(&self.passing) {
            self.registers[frame.first_register + register as usize] = result;
        }
    }

    /// Goes to the nearest landing pad, if there is one.
    fn unwind(&mut self, exception: Scalar) -> bool {
        self.exception = exception;
        while let Some(frame) = self.frames.last_mut() {
            if let Some(pad) = frame.pending_call().and_then(|call| call.unwind) {
                frame.next = frame.routine.labels[pad as usize] as usize;
                return true;
            }
            self.leave();
        }
        false
    }

    fn site(&self) -> u64 {
        let parts = self.frames.last().map(|frame| (frame.position(), frame.anchors));
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, parts)
    }

    /// Counts work, and stops the run if that takes it past a limit.
    #[inline]
    fn spend(&mut self, steps: u64) -> Stopping<()> {
        self.run.steps += steps;
        if self.run.steps >= self.next_check { self.check_limits() } else { Ok(()) }
    }

    fn check_limits(&mut self) -> Stopping<()> {
        self.next_check = self.run.steps + 4096;
        if self.run.steps > MOST_STEPS || self.terms.len() > self.most_terms {
            Err(self.too_long())
        } else if self.run.steps > SHORT_RUN && Instant::now() >= self.deadline {
            Err(Stop::Blocked(Obstacle::out_of_time().into()))
        } else {
            Ok(())
        }
    }

    fn doubt(&mut self, obstacle: Obstacle) {
        if self.run.doubts.is_empty() {
            self.run.outlook = self.outlook();
        }
        if !self.run.doubts.contains(&obstacle) {
            self.run.doubts.push(obstacle);
        }
    }

    /// The innermost measured function, for a message.
    fn whereabouts(&self) -> String {
        let frame = self.frames.iter().rfind(|frame| frame.routine.is_measured());
        frame.map(|frame| format!(", in `{}`", self.program.name(frame.symbol))).unwrap_or_default()
    }

    #[cold]
    fn unsupported(&self, what: &str) -> Stop {
        let detail = format!("there is no model for {what}{}", self.whereabouts());
        Stop::Blocked(Obstacle::new(Cause::Unsupported, detail).into())
    }

    #[cold]
    fn too_long(&self) -> Stop {
        let detail = "a run took too many steps or too much memory for the interpreter";
        Stop::Blocked(Obstacle::new(Cause::Limit, detail).into())
    }
}

enum Flow {
    Next,
    Jump(code::Label),
    /// Another frame is now the innermost.
    Leave,
}
