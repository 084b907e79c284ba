//! Memory: a few flat segments, with a shadow that says which bytes follow from the input.

use crate::probing::symbolic::term::{Kind, Operator, Scalar, Term, Terms};

/// The high half of an address. Addresses in no segment, null among them, cannot be used.
#[derive(Clone, Copy, PartialEq)]
pub enum Segment {
    Constants = 1,
    /// Variables that hold the same for every call, as far as a caller can tell.
    Runtime,
    /// The other variables, which code outside the operation may have changed.
    Statics,
    Stack,
    Heap,
    /// This segment and the next are never filled.
    Functions,
    External,
}

impl Segment {
    pub fn start(self) -> u64 {
        (self as u64) << 32
    }

    pub fn holds(self, address: u64) -> bool {
        address >> 32 == self as u64
    }
}

const GLOBAL: [Segment; 3] = [Segment::Constants, Segment::Runtime, Segment::Statics];
const SEGMENT_LIMIT: u64 = 32 << 20;

/// One byte of a term: the term, then the byte's position in it in four bits. Zero if fixed.
type Shade = u32;

#[derive(Default)]
struct Area {
    bytes: Vec<u8>,
    shades: Vec<Shade>,
    /// What a run starts with. Only variables have it.
    initial: Vec<u8>,
}

#[derive(Default)]
pub struct Memory {
    areas: [Area; Segment::Functions as usize],
}

fn split(address: u64, size: u64) -> Option<(usize, std::ops::Range<usize>)> {
    let offset = address & u64::from(u32::MAX);
    Some(((address >> 32) as usize, offset as usize..offset.checked_add(size)? as usize))
}

impl Memory {
    pub fn reset(&mut self) {
        for area in &mut self.areas[Segment::Runtime as usize..] {
            area.bytes.clone_from(&area.initial);
            area.shades.clear();
            area.shades.resize(area.bytes.len(), 0);
        }
    }

    /// The address behind all that is allocated in a segment.
    pub fn end(&self, segment: Segment) -> u64 {
        segment.start() + self.areas[segment as usize].bytes.len() as u64
    }

    /// Zeroed bytes, or `None` if the segment is full.
    pub fn allocate(&mut self, segment: Segment, size: u64, align: u64) -> Option<u64> {
        let area = &mut self.areas[segment as usize];
        let offset = (area.bytes.len() as u64).checked_next_multiple_of(align)?;
        let end = offset.checked_add(size).filter(|&end| end <= SEGMENT_LIMIT)? as usize;
        area.bytes.resize(end, 0);
        area.shades.resize(end, 0);
        if segment != Segment::Constants && GLOBAL.contains(&segment) {
            area.initial.resize(end, 0);
        }
        Some(segment.start() + offset)
    }

    pub fn pop_stack(&mut self, end: u64) {
        let area = &mut self.areas[Segment::Stack as usize];
        area.bytes.truncate(end as u32 as usize);
        area.shades.truncate(area.bytes.len());
    }

    /// Sets what a global holds, now and at the start of each run.
    pub fn initialize(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        let (segment, range) = split(address, bytes.len() as u64)?;
        let area = self.areas.get_mut(segment)?;
        if let Some(initial) = area.initial.get_mut(range.clone()) {
            initial.copy_from_slice(bytes);
        }
        area.bytes.get_mut(range)?.copy_from_slice(bytes);
        Some(())
    }

    fn view(&self, address: u64, size: u64) -> Option<(&[u8], &[Shade])> {
        let (segment, range) = split(address, size)?;
        let area = self.areas.get(segment)?;
        Some((area.bytes.get(range.clone())?, &area.shades[range]))
    }

    fn view_mut(&mut self, address: u64, size: u64) -> Option<(&mut [u8], &mut [Shade])> {
        let (segment, range) = split(address, size)?;
        let area = self.areas.get_mut(segment).filter(|_| !Segment::Constants.holds(address))?;
        Some((area.bytes.get_mut(range.clone())?, &mut area.shades[range]))
    }

    #[inline]
    pub fn load(&self, terms: &mut Terms, address: u64, width: u8) -> Option<Scalar> {
        let (bytes, shades) = self.view(address, width.div_ceil(8).into())?;
        let mut whole = if shades.iter().all(|&shade| shade == 0) {
            Scalar::fixed(number(bytes))
        } else {
            assemble(terms, bytes, shades)
        };
        if !width.is_multiple_of(8) {
            whole = resize(terms, whole, width.next_multiple_of(8), width);
        }
        Some(whole)
    }

    #[inline]
    pub fn store(
        &mut self,
        terms: &mut Terms,
        address: u64,
        width: u8,
        value: Scalar,
    ) -> Option<()> {
        let (bytes, shades) = self.view_mut(address, width.div_ceil(8).into())?;
        match <&mut [u8; 8]>::try_from(&mut *bytes) {
            Ok(word) => *word = (value.bits as u64).to_le_bytes(),
            Err(_) => bytes.iter_mut().zip(value.bits.to_le_bytes()).for_each(|(to, b)| *to = b),
        }
        let term = match value.term {
            Term::NONE => Term::NONE,
            term if width.is_multiple_of(8) => term,
            _ => resize(terms, value, width, width.next_multiple_of(8)).term,
        };
        for (position, shade) in (0..).zip(shades) {
            *shade = if term == Term::NONE { 0 } else { term.0 << 4 | position };
        }
        Some(())
    }

    pub fn fill(&mut self, address: u64, size: u64, byte: Scalar) -> Option<()> {
        let (bytes, shades) = self.view_mut(address, size)?;
        bytes.fill(byte.bits as u8);
        shades.fill(byte.term.0 << 4);
        Some(())
    }

    /// Copies `size` bytes. The two ranges may overlap.
    pub fn copy(&mut self, to: u64, from: u64, size: u64) -> Option<()> {
        self.view(from, size)?;
        self.view_mut(to, size)?;
        let (target, to) = split(to, size)?;
        let (source, from) = split(from, size)?;
        if let Ok([target, source]) = self.areas.get_disjoint_mut([target, source]) {
            target.bytes[to.clone()].copy_from_slice(&source.bytes[from.clone()]);
            target.shades[to].copy_from_slice(&source.shades[from]);
        } else {
            self.areas[target].bytes.copy_within(from.clone(), to.start);
            self.areas[target].shades.copy_within(from, to.start);
        }
        Some(())
    }
}

#[inline]
fn number(bytes: &[u8]) -> u128 {
    match <[u8; 8]>::try_from(bytes) {
        Ok(word) => u64::from_le_bytes(word).into(),
        Err(_) => bytes.iter().rfold(0, |number, &byte| number << 8 | u128::from(byte)),
    }
}

fn resize(terms: &mut Terms, value: Scalar, from: u8, to: u8) -> Scalar {
    terms.compute(Operator::resize(from, to), [value, Scalar::NONE, Scalar::NONE])
}

/// Joins the runs of bytes that are fixed, or that come from one term in order.
fn assemble(terms: &mut Terms, bytes: &[u8], shades: &[Shade]) -> Scalar {
    let mut whole = Scalar::NONE;
    let mut filled = 0;
    let continues = |&a: &Shade, &b: &Shade| a | b == 0 || (b == a + 1 && b >> 4 == a >> 4);
    for run in shades.chunk_by(continues) {
        let width = run.len() as u8 * 8;
        let term = Term(run[0] >> 4);
        let mut part = Scalar::fixed(number(&bytes[usize::from(filled / 8)..][..run.len()]));
        if term != Term::NONE {
            let term = terms.extract(term, (run[0] % 16) as u8 * 8, width);
            part.term = if terms.value(term).is_some() { Term::NONE } else { term };
        }
        let concat = Kind::Concat.between(filled, filled + width);
        whole = if filled == 0 { part } else { terms.compute(concat, [whole, part, Scalar::NONE]) };
        filled += width;
    }
    whole
}
