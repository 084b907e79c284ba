//! What a function's counters prove when some of its calls never returned.
//!
//! The compiler counts in a few places, and derives the other counts on the premise that what
//! enters a block also leaves it (<https://github.com/rust-lang/rust/issues/78544>). A derived count
//! is therefore off by at most one for each unfinished call, and the place of the panic tells which
//! counts are. Earlier blocks get the real counters, so outside loops an error only ever affects
//! later code:
//! <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_mir_transform/src/coverage/counters.rs>

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::formula::Form;
use crate::model::{CallKind, CallSite, Position, Span};

/// A region or an outcome of a branch.
pub struct Point {
    /// Where a region starts, or a condition ends.
    pub at: Position,
    /// `None` for a branch.
    pub region: Option<Span>,
    /// As the compiler derives it.
    pub count: i64,
    /// `None` if llvm-cov has done the deriving.
    pub form: Option<Form>,
}

/// How often a point was reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub least: u64,
    pub most: u64,
}

/// One compiled function in one test. The first point is its entry.
pub struct Counted<'a> {
    pub points: &'a [Point],
    pub counters: &'a [u64],
}

/// What one unfinished call means for one point.
#[derive(Clone, Copy)]
struct Effect {
    /// The least and the most that the true count is above the derived one.
    correction: [i64; 2],
    /// `None` if the call may or may not have come by.
    is_reached: Option<bool>,
}

const EXACT: [i64; 2] = [0, 0];
const EITHER_WAY: [i64; 2] = [-1, 1];

impl Counted<'_> {
    /// For each point. `calls` says how many calls were left at each site.
    pub fn bounds(&self, calls: &[(&CallSite, u64)]) -> Vec<Bounds> {
        let readings: Vec<_> =
            calls.iter().map(|&(site, times)| (Reading::new(self, site), times as i64)).collect();
        let entries = self.points.first().map_or(0, |entry| entry.count);
        let of_point = |(index, point): (usize, &Point)| {
            let mut least = point.count;
            let mut most = point.count;
            let mut reached = 0;
            let mut candidates = entries;
            for (reading, times) in readings.iter().filter(|_| index > 0) {
                let Effect { correction, is_reached } = reading.effect(index);
                least = least.saturating_add(correction[0] * times);
                most = most.saturating_add(correction[1] * times);
                match is_reached {
                    Some(true) => reached += times,
                    Some(false) => candidates -= times,
                    None => {}
                }
            }
            let least = least.max(reached);
            let most = if candidates > 0 { most.max(least) } else { least };
            Bounds { least: least as u64, most: most as u64 }
        };
        self.points.iter().enumerate().map(of_point).collect()
    }

    fn count(&self, counter: u32) -> i64 {
        self.counters.get(counter as usize).map_or(0, |&count| count as i64)
    }
}

/// A function as seen from one call site.
struct Reading<'a> {
    function: &'a Counted<'a>,
    site: &'a CallSite,
    /// The region that holds the site.
    holder: Option<usize>,
    /// The regions that every way to the site passes.
    on_the_way: BTreeSet<usize>,
    /// For each counter that we can place, the first region that it counts.
    homes: BTreeMap<u32, usize>,
    round: Option<Round>,
}

/// The one loop around a site, whose last round was left half done.
struct Round {
    /// The counters that tell how often the loop was entered.
    outer: BTreeSet<u32>,
    /// Whether the site leads on to another round, rather than out of the loop.
    would_repeat: bool,
}

impl<'a> Reading<'a> {
    fn new(function: &'a Counted<'a>, site: &'a CallSite) -> Self {
        let holder = function.points.iter().rposition(|point| {
            matches!(site.kind, CallKind::Written | CallKind::Implied)
                && point.region.is_some_and(|region| region.contains(site.start))
        });
        let on_the_way = BTreeSet::new();
        let homes = BTreeMap::new();
        let mut reading = Self { function, site, holder, on_the_way, homes, round: None };
        reading.on_the_way = reading.find_way();
        reading.round = reading.find_round();
        // The counter before a loop may have no region. What follows the loop would then pass for
        // its home.
        if site.loops.is_empty() || reading.round.is_some() {
            for (index, point) in function.points.iter().enumerate().rev() {
                let counter = point.form.as_ref().and_then(Form::counter);
                reading.homes.extend(counter.filter(|_| point.region.is_some()).zip(Some(index)));
            }
        }
        reading
    }

    fn effect(&self, index: usize) -> Effect {
        let point = &self.function.points[index];
        let is_before = point.at < self.site.end;
        let is_unordered = self.site.is_unordered(point.at);
        let is_in_loop = self.site.loops.iter().any(|around| around.repeats(point.at));
        let is_reached = match self.on_the_way.contains(&index) {
            true => Some(true),
            false => (!is_before && !is_unordered && !is_in_loop).then_some(false),
        };
        let correction = match (&point.form, &self.round) {
            _ if is_before && !is_unordered && !is_in_loop => EXACT,
            (None, _) => EITHER_WAY,
            (Some(form), _) if self.home(form) == Some(index) => EXACT,
            (Some(form), Some(round)) if is_in_loop && !is_unordered => {
                self.in_round(round, form, is_before)
            }
            _ if is_reached == Some(true) && self.is_like_holder(index) => [0, is_in_loop.into()],
            _ if is_before || is_unordered => EITHER_WAY,
            _ if self.site.loops.is_empty() && self.is_like_holder(index) => [-1, -1],
            (Some(form), _) => self.after_site(form.terms()),
        };
        Effect { correction, is_reached }
    }

    /// A later count is off by what its formula makes of the counters that the call has raised.
    fn after_site(&self, terms: impl Iterator<Item = (u32, i64)>) -> [i64; 2] {
        let is_later = |counter: &u32| {
            let home = self.homes.get(counter).map(|&home| self.function.points[home].at);
            home.is_some_and(|at| at >= self.site.end && !self.site.is_unordered(at))
        };
        let mut correction = EXACT;
        for (counter, factor) in terms {
            match factor > 0 {
                _ if self.function.count(counter) == 0 || is_later(&counter) => {}
                true => correction[0] = -1,
                false => correction[1] = 1,
            }
        }
        correction
    }

    /// A loop's body is derived as the visits to its head less its entries, which leaves out the
    /// unfinished round. A way out is derived from the entries, as if that round had taken it.
    fn in_round(&self, round: &Round, form: &Form, is_before: bool) -> [i64; 2] {
        match (self.side(&round.outer, form), is_before) {
            (Some(Ordering::Less), true) => [round.would_repeat.into(), 1],
            (Some(Ordering::Equal), true) => EXACT,
            (Some(Ordering::Greater), true) => [-1, if round.would_repeat { -1 } else { 0 }],
            (None, true) => EITHER_WAY,
            (Some(Ordering::Less), false) => {
                let inner = form.terms().filter(|(counter, _)| !round.outer.contains(counter));
                [0, self.after_site(inner)[1]]
            }
            (_, false) => self.after_site(form.terms()),
        }
    }

    /// Whether a formula subtracts a loop's entries, ignores them, or adds them.
    fn side(&self, outer: &BTreeSet<u32>, form: &Form) -> Option<Ordering> {
        let mut terms = form.terms().filter(|(counter, _)| outer.contains(counter)).peekable();
        if terms.peek().is_none() {
            return Some(Ordering::Equal);
        }
        let values =
            terms.map(|(counter, factor)| self.function.count(counter).saturating_mul(factor));
        Some(values.fold(0, i64::saturating_add).cmp(&0)).filter(|side| side.is_ne())
    }

    fn find_round(&self) -> Option<Round> {
        let [around] = self.site.loops[..] else { return None };
        if !around.repeats(self.site.start) || self.site.kind == CallKind::Unknown {
            return None;
        }
        let forms = |is_wanted: &dyn Fn(Position) -> bool| -> Vec<&Form> {
            let points = self.function.points.iter().filter(|point| is_wanted(point.at));
            points.filter_map(|point| point.form.as_ref()).collect()
        };
        let earlier = forms(&|at| at < self.site.start && !around.repeats(at));
        let outer =
            earlier.iter().flat_map(|form| form.terms()).map(|(counter, _)| counter).collect();
        let side = |form: &Form| self.side(&outer, form);
        let within =
            forms(&|at| around.span.start <= at && (around.repeats(at) || at >= around.span.end));
        if !within.iter().any(|form| side(form).is_some_and(Ordering::is_ne)) {
            return None;
        }

        // The body's formula adds the counters of the ways out that follow it.
        let body = forms(&|at| around.repeats(at) && at < self.site.end);
        let is_way_out = |counter| {
            body.iter().any(|form| side(form) == Some(Ordering::Less) && form.factor(counter) > 0)
        };
        let holder = self.holder.and_then(|holder| self.function.points[holder].form.as_ref());
        let would_repeat = holder.is_some_and(|form| match side(form) {
            Some(Ordering::Less) => true,
            Some(Ordering::Equal) => {
                body.iter().any(|form| side(form) == Some(Ordering::Less))
                    && !form.terms().any(|(counter, factor)| factor > 0 && is_way_out(counter))
            }
            Some(Ordering::Greater) | None => false,
        });
        Some(Round { outer, would_repeat })
    }

    /// An earlier region is on the way if its formula is that of a later one on the way, plus that
    /// of another arm.
    fn find_way(&self) -> BTreeSet<usize> {
        let points = self.function.points;
        let mut way: BTreeSet<usize> = self.holder.into_iter().collect();
        let Some(holder) = self.holder else { return way };
        let Some(mut later) = points[holder].form.as_ref() else { return way };
        let arms: BTreeSet<&Form> = points.iter().filter_map(|point| point.form.as_ref()).collect();
        for (index, point) in points[..holder].iter().enumerate().rev() {
            let Some(form) = point.form.as_ref().filter(|_| point.region.is_some()) else {
                continue;
            };
            let rest = form.plus(later, -1);
            if rest.is_never_negative()
                || arms.iter().any(|arm| rest.plus(arm, -1).is_never_negative())
            {
                way.insert(index);
                later = form;
            }
        }
        let is_argument = |index: &usize| points[*index].at < self.site.end;
        let arguments = (holder..points.len()).take_while(is_argument);
        way.extend(arguments.filter(|&index| self.is_like_holder(index)));
        way
    }

    fn home(&self, form: &Form) -> Option<usize> {
        self.homes.get(&form.counter()?).copied()
    }

    fn is_like_holder(&self, index: usize) -> bool {
        let points = self.function.points;
        let form = points[index].form.as_ref();
        form.is_some() && self.holder.is_some_and(|holder| points[holder].form.as_ref() == form)
    }
}
