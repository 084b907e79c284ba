//! From the probe's notes to the calls that a test left unfinished: in which function, and where.

use std::collections::{BTreeMap, VecDeque};

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::events;
use crate::llvm::catalog::{Catalog, Tally, UnfinishedCall};
use crate::llvm::stack::{self, DebugInfo, Ending, Frame, Stack};
use crate::model::{CallKind, CallSite, Place, Position, SourceTree, TestName};
use crate::selecting::syntax::{self, Token};
use crate::toolchain::shim::Attempt;

/// Debug information is large, and the tests of one binary mostly run together.
const PROGRAMS_KEPT: usize = 3;

pub struct Unwinding<'a> {
    catalog: &'a Catalog,
    source: &'a SourceTree,
    /// The latest first.
    programs: VecDeque<(Utf8PathBuf, DebugInfo)>,
    tokens: BTreeMap<&'a str, Option<Vec<Token>>>,
    sites: BTreeMap<(&'a Place, Option<Position>), CallSite>,
    /// See [`Self::tell`].
    panicking: Vec<u64>,
}

impl<'a> Unwinding<'a> {
    pub fn new(catalog: &'a Catalog, source: &'a SourceTree) -> Self {
        Self {
            catalog,
            source,
            programs: VecDeque::new(),
            tokens: BTreeMap::new(),
            sites: BTreeMap::new(),
            panicking: Vec::new(),
        }
    }

    /// Tells `tally` what the test left unfinished. That must come before its counters. Returns the
    /// hashes of the functions that were under way in a panic, if those are known.
    pub fn tell(
        &mut self,
        tally: &mut Tally<'_>,
        attempt: &Attempt,
        test: &TestName,
        has_probe: bool,
    ) -> Option<Vec<u64>> {
        if !has_probe {
            tally.doubt_all();
            events::note(
                "panics cannot be observed in some test binaries, so a report lists the lines \
                 that only those run as in doubt",
            );
            return None;
        }
        let read = self.read(tally, attempt);
        let panicking = std::mem::take(&mut self.panicking);
        if let Err(cause) = read {
            tally.doubt_all();
            events::warn(format!("the lines that only {test} runs are in doubt: {cause}"));
            return None;
        }
        Some(panicking)
    }

    fn read(&mut self, tally: &mut Tally<'_>, attempt: &Attempt) -> Result<()> {
        let notes = attempt.unfinished_calls()?;
        let mut stacks = stack::read(&notes).map_err(Error::unfinished)?;
        stacks.sort();
        for alike in stacks.chunk_by(|a, b| a == b) {
            self.add_stack(tally, &alike[0], alike.len() as u64)?;
        }
        Ok(())
    }

    fn add_stack(&mut self, tally: &mut Tally<'_>, stack: &Stack<'_>, times: u64) -> Result<()> {
        let program = self.program(stack.program)?;
        let is_complete = program.is_complete();
        if !is_complete {
            tally.doubt_all();
        }
        // Each function, with the one that it was calling if that is known.
        let mut calls: Vec<(Frame, Option<Frame>)> = Vec::new();
        let mut callee = None;
        for (index, &offset) in stack.offsets.iter().enumerate() {
            let frames = program.frames(offset).map_err(Error::unfinished)?;
            let is_catcher = stack.is_caught && index + 1 == stack.offsets.len();
            callee = callee.filter(|_| !frames.is_empty());
            for frame in frames.iter().take_while(|frame| !(is_catcher && frame.catches())) {
                calls.push((frame.clone(), callee.replace(frame.clone())));
            }
        }

        if stack.ending == Ending::Panic {
            self.panicking.extend(calls.iter().map(|(frame, _)| frame.name_hash));
        }
        for (frame, callee) in calls {
            let Some(function) = self.catalog.function_named(frame.name_hash) else { continue };
            let site = self.site(function, &frame);
            // The optimizer drops the location where it merges calls, which may be inlined ones.
            let may_be_macro =
                site.kind != CallKind::Written && (frame.location.is_some() || !is_complete);
            // The compiler knows that such a call does not return, and derives its counts rightly.
            let is_foreseen = callee.is_some_and(|callee| {
                callee.never_returns() || may_be_macro && callee.is_called_by_panic_macro()
            });
            if !is_foreseen {
                let call = UnfinishedCall { site, ending: stack.ending, times };
                tally.add_unfinished(frame.name_hash, call);
            }
        }
        Ok(())
    }

    fn program(&mut self, path: &Utf8Path) -> Result<&mut DebugInfo> {
        let kept = self.programs.iter().position(|(known, _)| known == path);
        let program = match kept.and_then(|index| self.programs.remove(index)) {
            Some(program) => program,
            None => {
                let file = object::ReadCache::new(fs_err::File::open(path)?);
                (path.to_owned(), DebugInfo::read(&file).map_err(Error::unfinished)?)
            }
        };
        self.programs.truncate(PROGRAMS_KEPT - 1);
        self.programs.push_front(program);
        Ok(&mut self.programs[0].1)
    }

    fn site(&mut self, function: &'a Place, frame: &Frame) -> CallSite {
        let file = Utf8Path::new(&*function.path).file_name();
        let location = frame.location.as_ref().filter(|(name, _)| Some(name.as_str()) == file);
        let at = location.map(|(_, position)| *position);
        let site = self.sites.entry((function, at)).or_insert_with(|| {
            let tokens = self
                .tokens
                .entry(&function.path)
                .or_insert_with(|| syntax::tokens(self.source.texts.get(&*function.path)?));
            match tokens {
                Some(tokens) => syntax::call_site(tokens, function.span, at),
                None => CallSite::unknown(function.span, true),
            }
        });
        site.clone()
    }
}
