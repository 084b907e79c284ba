//! Loads, stores and decisions whose operands may follow from the input.
//!
//! No value is ever just replaced by what it was in this run. Where the interpreter needs a plain
//! number, it records that as a decision, and the search comes back for the other numbers.

use super::code::{Label, Switch};
use super::memory::Segment;
use super::path::{Decision, DecisionOutcome};
use super::{Machine, Stop, Stopping};
use crate::probing::symbolic::obstacle::{Cause, Obstacle};
use crate::probing::symbolic::statics::Content;
use crate::probing::symbolic::term::{Bounds, Kind, Node, Operator, Scalar, Term};

/// The most entries that a load with an index from the input chooses among at once.
const LONGEST_TABLE: u64 = 1024;

impl Machine<'_> {
    fn decide(&mut self, subject: Term, condition: Term, outcome: DecisionOutcome) -> Stopping<()> {
        let decision = Decision { site: self.site(), subject, condition, outcome };
        self.path.decide(&mut self.terms, decision);
        let work = std::mem::take(&mut self.terms.work);
        self.spend(work / 4)?;
        if self.path.decisions.len() > self.most_decisions {
            return Err(self.too_long());
        }
        Ok(())
    }

    pub(super) fn branch(&mut self, Scalar { bits, term }: Scalar) -> Stopping<()> {
        let condition = if bits == 1 { term } else { self.terms.not(term) };
        self.decide(term, condition, DecisionOutcome { number: bits as u32, among: Some(2) })
    }

    pub(super) fn switch(&mut self, switch: &Switch, value: Scalar) -> Stopping<Label> {
        let matching = switch.cases.iter().find(|(case, _)| *case == value.bits);
        let taken = matching.map_or(switch.default, |&(_, label)| label);
        if !value.is_fixed() {
            let mut any = self.terms.constant(0, 1);
            for (case, _) in
                switch.cases.iter().filter(|(_, to)| matching.is_none() || *to == taken)
            {
                let equal = self.terms.with_constant(Kind::Eq, value.term, *case);
                any = self.terms.binary(Kind::Or, any, equal);
            }
            let condition = if matching.is_some() { any } else { self.terms.not(any) };
            self.decide(
                value.term,
                condition,
                DecisionOutcome { number: taken, among: Some(switch.ways) },
            )?;
        }
        Ok(taken)
    }

    /// Holds an address or a size to its value in this run.
    #[inline]
    pub(super) fn pin(&mut self, value: Scalar) -> Stopping<u64> {
        if !value.is_fixed() {
            let condition = self.terms.with_constant(Kind::Eq, value.term, value.bits);
            self.decide(value.term, condition, DecisionOutcome { number: 0, among: None })?;
            self.path.pin(value.term);
        }
        Ok(value.bits as u64)
    }

    #[inline]
    pub(super) fn load(&mut self, pointer: Scalar, offset: u32, width: u8) -> Stopping<Scalar> {
        if !pointer.is_fixed()
            && let Some(value) = self.look_up(pointer, offset, width)?
        {
            return Ok(value);
        }
        let address = self.pin(pointer)?.wrapping_add(offset.into());
        let value = self.load_at(address, width)?;
        Ok(self.path.settled(&self.terms, value))
    }

    #[inline]
    pub(super) fn load_at(&mut self, address: u64, width: u8) -> Stopping<Scalar> {
        self.note_read(address);
        let value = self.program.memory.load(&mut self.terms, address, width);
        value.ok_or_else(|| self.fault(address))
    }

    #[inline]
    pub(super) fn store_at(&mut self, address: u64, width: u8, value: Scalar) -> Stopping<()> {
        let stored = self.program.memory.store(&mut self.terms, address, width, value);
        stored.ok_or_else(|| self.fault(address))
    }

    /// The interpreter only ever sees a static's first value, so it can prove nothing that
    /// depends on one.
    #[inline]
    pub(super) fn note_read(&mut self, address: u64) {
        if Segment::Statics.holds(address) && !self.run.read_a_static {
            self.run.read_a_static = true;
            self.doubt(self.static_at(address));
        }
    }

    #[cold]
    fn static_at(&self, address: u64) -> Obstacle {
        let symbol = self.program.global_at(address).map(|(_, id)| &self.program.module[id]);
        if let Some(Content::Environment(what)) = symbol.map(|symbol| Content::of(symbol.name)) {
            return Obstacle::reading(what);
        }
        let name = self.global_name(address).unwrap_or_default();
        Obstacle::new(Cause::State, format!("other calls may change the static `{name}`"))
    }

    fn global_name(&self, address: u64) -> Option<String> {
        let (_, id) = self.program.global_at(address)?;
        let name = self.program.name(id);
        // `thread_local!` keeps its value in an item below the one that was declared.
        Some(name.split("::{constant").next().unwrap_or_default().to_owned())
    }

    #[cold]
    pub(super) fn fault(&self, address: u64) -> Stop {
        match self.global_name(address).filter(|_| Segment::External.holds(address)) {
            Some(name) => self.unsupported(&format!("the external variable `{name}`")),
            None => self.unsupported("an access outside all memory"),
        }
    }

    /// A load from `table[index]` as one term, which saves a path for each index.
    fn look_up(&mut self, pointer: Scalar, offset: u32, width: u8) -> Stopping<Option<Scalar>> {
        let Some((index, stride, base)) = self.as_element(pointer.term) else { return Ok(None) };
        let base = base.wrapping_add(offset.into());
        let size = u64::from(width.div_ceil(8));
        let address = (pointer.bits as u64).wrapping_add(offset.into());
        let Some((first, last)) = self.table_around(address, size, index, (stride, base)) else {
            return Ok(None);
        };
        let from_first = self.terms.with_constant(Kind::Sub, index, first.into());
        let inside = self.terms.with_constant(Kind::Ult, from_first, (last - first + 1).into());
        self.decide(pointer.term, inside, DecisionOutcome { number: 1, among: None })?;
        self.spend(last - first)?;

        let mut chosen = Term::NONE;
        let mut above = None;
        for position in (first..=last).rev() {
            let entry = self.load_at(base.wrapping_add(position.wrapping_mul(stride)), width)?;
            let entry =
                if entry.is_fixed() { self.terms.constant(entry.bits, width) } else { entry.term };
            chosen = match above.replace(entry) {
                None => entry,
                Some(same) if same == entry => chosen,
                Some(_) => {
                    let within =
                        self.terms.with_constant(Kind::Ult, index, u128::from(position) + 1);
                    self.terms.apply(Kind::Select.at(width), [within, entry, chosen])
                }
            };
        }
        let term = if self.terms.value(chosen).is_some() { Term::NONE } else { chosen };
        Ok(Some(Scalar { term, ..self.load_at(address, width)? }))
    }

    /// Takes an address apart into an index, a stride and a base.
    fn as_element(&self, address: Term) -> Option<(Term, u64, u64)> {
        let with_constant = |term, wanted| match self.terms.node(term) {
            Node::Apply(Operator { kind, .. }, [a, b, _]) if kind == wanted => {
                Some((a, self.terms.value(b)? as u64))
            }
            _ => None,
        };
        let (bytes, base) = with_constant(address, Kind::Add)?;
        let (index, stride) = with_constant(bytes, Kind::Mul).unwrap_or((bytes, 1));
        Some((index, stride, base))
    }

    /// The first and last index of a table. It is the same for every address in it, and tables of
    /// different addresses do not overlap.
    fn table_around(
        &self,
        address: u64,
        size: u64,
        index: Term,
        (stride, base): (u64, u64),
    ) -> Option<(u64, u64)> {
        let segments = [Segment::Stack, Segment::Heap];
        let extent = match segments.into_iter().find(|segment| segment.holds(address)) {
            Some(segment) => segment.start()..self.program.memory.end(segment),
            None => {
                let (extent, _) = self.program.global_at(address)?;
                extent
            }
        };
        let Bounds { least, greatest } = self.terms.bounds(index);
        let first = extent.start.saturating_sub(base).div_ceil(stride).max(least as u64);
        let last = (extent.end.checked_sub(size)?.checked_sub(base)? / stride).min(greatest as u64);
        let current = address.checked_sub(base)? / stride;
        // An index so large that the address wraps must not pass for a small one.
        let farthest = (greatest as u64).checked_mul(stride).and_then(|far| far.checked_add(base));
        let fits = (first..=last).contains(&current) && last - first < LONGEST_TABLE;
        (fits && farthest.is_some()).then_some((first, last))
    }
}
