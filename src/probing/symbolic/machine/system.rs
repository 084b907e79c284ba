//! Functions that are not in the IR, or that the interpreter stands in for.

use super::memory::Segment;
use super::{Machine, Stop, Stopping};
use crate::llvm::symbol;
use crate::probing::symbolic::obstacle::{CLOCK, Obstacle};
use crate::probing::symbolic::term::{Float, Kind, Scalar};

#[derive(Clone, Copy)]
pub enum System {
    CallBegins,
    CallEnds,
    /// Does nothing that the program can see, and returns zero.
    Nothing,
    Allocate,
    AllocateArray,
    AllocateAligned,
    Reallocate,
    Copy,
    Fill,
    Compare {
        ordering: bool,
    },
    StringLength,
    Write,
    Random,
    /// Asks the world something, and gets zero or null.
    Ask(&'static str),
    Raise,
    End,
    Math(Float, u8),
}

impl System {
    /// What stands in for a function that has a body: one of the driver's marks round the call, or
    /// the hook that prints a panic.
    pub fn replacing(function: &str) -> Option<Self> {
        match function {
            "covrel_call_begins" => Some(Self::CallBegins),
            "covrel_call_ends" => Some(Self::CallEnds),
            _ => {
                (symbol::path(function) == "std::panicking::default_hook").then_some(Self::Nothing)
            }
        }
    }

    pub fn named(symbol: &str) -> Option<Self> {
        let intrinsic = symbol.strip_prefix("llvm.").and_then(|name| name.split('.').next());
        Some(match intrinsic.unwrap_or(symbol) {
            "malloc" => Self::Allocate,
            "calloc" => Self::AllocateArray,
            "posix_memalign" => Self::AllocateAligned,
            "realloc" => Self::Reallocate,
            "free" | "__cxa_thread_atexit_impl" | "_tlv_atexit" => Self::Nothing,
            "memcpy" | "memmove" => Self::Copy,
            "memset" => Self::Fill,
            "bcmp" => Self::Compare { ordering: false },
            "memcmp" => Self::Compare { ordering: true },
            "strlen" => Self::StringLength,
            "write" => Self::Write,
            "getrandom" => Self::Random,
            "getenv" => Self::Ask("an environment variable"),
            "clock_gettime" => Self::Ask(CLOCK),
            "abort" | "exit" => Self::End,
            "_Unwind_RaiseException" => Self::Raise,
            name => match Float::named(name) {
                Some(double) => Self::Math(double, 64),
                None => Self::Math(Float::named(name.strip_suffix('f')?)?, 32),
            },
        })
    }
}

/// Each allocation has its size before it.
const HEADER: u64 = 8;

impl Machine<'_> {
    pub(super) fn system(&mut self, system: System, [a, b, c]: [Scalar; 3]) -> Stopping<Scalar> {
        let number = match system {
            System::CallBegins => {
                self.run.counts.clear();
                self.run.called = true;
                self.run.interrupted = None;
                0
            }
            System::CallEnds => {
                self.run.returned = true;
                0
            }
            System::Nothing => 0,
            System::Allocate => {
                let size = self.pin(a)?;
                self.allocate(size, 16)?
            }
            System::AllocateArray => {
                let size = self.pin(a)?.saturating_mul(self.pin(b)?);
                self.allocate(size, 16)?
            }
            System::AllocateAligned => {
                let result = self.pin(a)?;
                let align = self.pin(b)?;
                let size = self.pin(c)?;
                let address = self.allocate(size, align)?;
                self.store_at(result, 64, Scalar::fixed(address))?;
                0
            }
            System::Reallocate => {
                let old = self.pin(a)?;
                let size = self.pin(b)?;
                let old_size = self.load_at(old.wrapping_sub(HEADER), 64)?.bits as u64;
                let new = self.allocate(size, 16)?;
                self.copy(new, old, old_size.min(size))?;
                new
            }
            System::Copy => {
                let size = self.pin(c)?;
                let to = self.pin(a)?;
                let from = self.pin(b)?;
                self.copy(to, from, size)?;
                to
            }
            System::Fill => self.fill(a, b, c)?,
            System::Compare { ordering } => return self.compare(ordering, [a, b, c]),
            System::StringLength => self.string_length(a)?,
            // Printing succeeds.
            System::Write if matches!(self.pin(a)?, 1 | 2) => return Ok(c),
            System::Write => return Err(self.unsupported("a call of `write`")),
            System::Random => {
                if !self.is_seeding_hasher() {
                    self.doubt(Obstacle::reading("random numbers"));
                }
                return Ok(b);
            }
            System::Ask(what) => {
                self.doubt(Obstacle::reading(what));
                0
            }
            System::Raise => {
                let running = self.frames.iter().flat_map(|frame| &frame.routine.counters);
                self.run.interrupted.get_or_insert_default().extend(running);
                return Err(Stop::Unwind(a));
            }
            System::End => return Err(Stop::Blocked(Obstacle::no_counts().into())),
            System::Math(float, width) => {
                return Ok(self.terms.compute(Kind::Float(float).at(width), [a, b, c]));
            }
        };
        Ok(Scalar::fixed(number))
    }

    pub(super) fn allocate(&mut self, size: u64, align: u64) -> Stopping<u64> {
        let memory = &mut self.program.memory;
        let address = memory.allocate(Segment::Heap, HEADER, HEADER);
        let address = address.and_then(|_| memory.allocate(Segment::Heap, size, align));
        let address = address.ok_or_else(|| self.too_long())?;
        self.spend(size / 16)?;
        self.store_at(address - HEADER, 64, Scalar::fixed(size))?;
        Ok(address)
    }

    fn copy(&mut self, to: u64, from: u64, size: u64) -> Stopping<()> {
        if size == 0 {
            return Ok(());
        }
        self.note_read(from);
        self.spend(size / 16)?;
        self.program.memory.copy(to, from, size).ok_or_else(|| self.fault(from))
    }

    fn fill(&mut self, to: Scalar, mut byte: Scalar, size: Scalar) -> Stopping<u64> {
        let size = self.pin(size)?;
        let to = self.pin(to)?;
        if !byte.is_fixed() {
            byte.term = self.terms.extract(byte.term, 0, 8);
        }
        self.spend(size / 16)?;
        if size > 0 {
            self.program.memory.fill(to, size, byte).ok_or_else(|| self.fault(to))?;
        }
        Ok(to)
    }

    /// Compares bytes as `memcmp` does. The result is one term, so that a magic string is one
    /// decision.
    fn compare(&mut self, ordering: bool, [a, b, size]: [Scalar; 3]) -> Stopping<Scalar> {
        let size = self.pin(size)?;
        let left = self.pin(a)?;
        let right = self.pin(b)?;
        let none = Scalar::NONE;
        let minus_one = Scalar::fixed(u32::MAX);
        let plus_one = Scalar::fixed(1_u8);
        let mut result = Scalar::fixed(0_u8);
        for offset in (0..size).rev() {
            self.spend(1)?;
            let [a, b] = [left, right].map(|start| Scalar::fixed(start.wrapping_add(offset)));
            let a = self.load(a, 0, 8)?;
            let b = self.load(b, 0, 8)?;
            let mut different = plus_one;
            if ordering {
                let less = self.terms.compute(Kind::Ult.at(8), [a, b, none]);
                different = self.terms.compute(Kind::Select.at(32), [less, minus_one, plus_one]);
            }
            let same = self.terms.compute(Kind::Eq.at(8), [a, b, none]);
            result = self.terms.compute(Kind::Select.at(32), [same, result, different]);
        }
        Ok(result)
    }

    fn string_length(&mut self, string: Scalar) -> Stopping<u64> {
        let start = self.pin(string)?;
        let mut end = start;
        loop {
            self.spend(1)?;
            let byte = self.load_at(end, 8)?;
            let is_end = self.terms.compute(Kind::Eq.at(8), [byte, Scalar::NONE, Scalar::NONE]);
            if !is_end.is_fixed() {
                self.branch(is_end)?;
            }
            if is_end.bits == 1 {
                return Ok(end - start);
            }
            end += 1;
        }
    }
}
