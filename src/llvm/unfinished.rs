//! What a function's counters prove when some of its calls never returned.
//!
//! The compiler counts in a few places, and derives the other counts on the premise that what
//! enters a block also leaves it (<https://github.com/rust-lang/rust/issues/78544>). An unfinished
//! call raises the counters on its way, and each derived count takes what its formula makes of
//! those. So it is off by at most one for that call, and the place of the panic mostly tells how.
//!
//! Earlier blocks get the real counters, so outside loops only later code is ever miscounted:
//! <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_mir_transform/src/coverage/counters.rs>

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::formula::Form;
use crate::model::{CallKind, CallSite, Loop, Position, Span};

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

/// One compiled function in one test. Its regions come first, in source order.
pub struct Counted<'a> {
    pub points: &'a [Point],
    pub counters: &'a [u64],
}

/// The least and the most that one unfinished call puts a true count above the derived one.
type Correction = [i64; 2];

const EXACT: Correction = [0, 0];
const EITHER_WAY: Correction = [-1, 1];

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
            let mut may_have_come = entries;
            // The entry has a real counter.
            for (reading, times) in readings.iter().filter(|_| index > 0) {
                let correction = reading.correction(index);
                least = least.saturating_add(correction[0] * times);
                most = most.saturating_add(correction[1] * times);
                if reading.on_the_way.contains(&index) {
                    reached += times;
                } else if reading.is_out_of_reach(point.at) {
                    may_have_come -= times;
                }
            }
            let least = least.max(reached);
            let most = if may_have_come > 0 { most.max(least) } else { least };
            Bounds { least: least as u64, most: most as u64 }
        };
        self.points.iter().enumerate().map(of_point).collect()
    }

    fn count(&self, counter: u32) -> i64 {
        self.counters.get(counter as usize).map_or(0, |&count| count as i64)
    }

    fn forms(&self, is_wanted: impl Fn(Position) -> bool) -> impl Iterator<Item = &Form> {
        self.points.iter().filter(move |point| is_wanted(point.at)).flat_map(|point| &point.form)
    }

    /// For each counter, the first region whose count it is.
    fn homes(&self) -> BTreeMap<u32, usize> {
        let regions = self.points.iter().enumerate().filter(|(_, point)| point.region.is_some());
        let homes =
            regions.filter_map(|(index, point)| Some((point.form.as_ref()?.counter()?, index)));
        homes.rev().collect()
    }

    /// Whether the counter of a loop's entries has a region before the loop. If it has none, as in
    /// `if a { loop { ... } }`, the loop's way out would pass for its home.
    fn shows_entries(&self, around: &Loop, homes: &BTreeMap<u32, usize>) -> bool {
        let is_earlier = |counter| {
            homes.get(&counter).is_some_and(|&home| self.points[home].at < around.span.start)
        };
        let mut within = self.forms(|at| around.repeats(at)).flat_map(Form::terms);
        around.iterated.is_some() || within.any(|(counter, _)| is_earlier(counter))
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
    /// Empty if they cannot be trusted.
    homes: BTreeMap<u32, usize>,
    round: Option<Round>,
    /// What is known of the counters that the call raised, in echelon form.
    equations: Vec<Equation>,
}

/// The one loop around a site, whose last round was left half done.
struct Round {
    /// The counters that tell how often the loop was entered.
    outer: BTreeSet<u32>,
    /// Whether the site is known to lead on to another round, rather than out of the loop.
    would_repeat: bool,
}

/// A formula has this value for one unfinished call.
struct Equation {
    form: Form,
    value: i64,
}

impl<'a> Reading<'a> {
    fn new(function: &'a Counted<'a>, site: &'a CallSite) -> Self {
        let holder = function.points.iter().rposition(|point| {
            matches!(site.kind, CallKind::Written | CallKind::Implied)
                && point.region.is_some_and(|region| region.contains(site.start))
        });
        let mut reading = Self {
            function,
            site,
            holder,
            on_the_way: BTreeSet::new(),
            homes: BTreeMap::new(),
            round: None,
            equations: Vec::new(),
        };
        reading.on_the_way = reading.find_way();
        let homes = function.homes();
        if site.loops.iter().all(|around| function.shows_entries(around, &homes)) {
            reading.round = reading.find_round();
            reading.homes = reading.without_false_homes(homes);
        }
        for index in reading.on_the_way.clone() {
            reading.add_equation(index);
        }
        reading
    }

    fn is_in_loop(&self, at: Position) -> bool {
        self.site.loops.iter().any(|around| around.repeats(at))
    }

    fn is_later(&self, at: Position) -> bool {
        at >= self.site.end && !self.site.is_unordered(at)
    }

    fn is_out_of_reach(&self, at: Position) -> bool {
        self.is_later(at) && !self.is_in_loop(at)
    }

    fn correction(&self, index: usize) -> Correction {
        let Point { at, ref form, .. } = self.function.points[index];
        let is_in_loop = self.is_in_loop(at);
        let is_earlier = at < self.site.end && !self.site.is_unordered(at);
        if is_earlier && !is_in_loop {
            return EXACT;
        }
        let Some(form) = form else { return EITHER_WAY };
        if form.counter().is_some_and(|counter| self.homes.get(&counter) == Some(&index)) {
            return EXACT;
        }
        if self.is_later(at) {
            return self.of_later(form);
        }
        let is_in_holders_block = self.on_the_way.contains(&index) && self.is_like_holder(index);
        match &self.round {
            Some(round) if is_in_loop && (is_earlier || is_in_holders_block) => {
                self.of_earlier_in_round(round, form)
            }
            _ if is_in_holders_block => [0, is_in_loop.into()],
            _ => EITHER_WAY,
        }
    }

    /// The call did not come here, so all that the formula makes of its counters is too much.
    fn of_later(&self, form: &Form) -> Correction {
        let raised = self.raised(form);
        let (unknown, value) = self.solve(&raised);
        if unknown.terms().next().is_none() {
            return [-value, -value];
        }
        let has = |sign| raised.terms().any(|(_, factor)| factor.signum() == sign);
        [-i64::from(has(1) && !self.is_body(form)), has(-1).into()]
    }

    /// A loop's body is derived as the visits to its head less its entries, which leaves out the
    /// unfinished round. A way out is derived from the entries, as if that round had taken it.
    fn of_earlier_in_round(&self, round: &Round, form: &Form) -> Correction {
        match self.side(&round.outer, form) {
            Some(Ordering::Less) => [round.would_repeat.into(), 1],
            Some(Ordering::Equal) => EXACT,
            Some(Ordering::Greater) => [-1, -i64::from(round.would_repeat)],
            None => EITHER_WAY,
        }
    }

    /// The part of a formula whose counters can lie on the call's way.
    fn raised(&self, form: &Form) -> Form {
        form.only(|counter| {
            let home = self.homes.get(&counter).map(|&home| self.function.points[home].at);
            self.function.count(counter) > 0 && !home.is_some_and(|at| self.is_later(at))
        })
    }

    /// Takes out what the equations know. Returns the rest, and the value of what was taken out.
    fn solve(&self, form: &Form) -> (Form, i64) {
        let mut rest = form.clone();
        let mut value = 0i64;
        for equation in &self.equations {
            let Some((pivot, sign)) = equation.form.terms().next() else { continue };
            let times = rest.factor(pivot).wrapping_mul(sign);
            if times != 0 {
                rest = rest.plus(&equation.form, times.wrapping_neg());
                value = value.wrapping_add(times.wrapping_mul(equation.value));
            }
        }
        (rest, value)
    }

    /// A region on the way was passed once, which its formula and its correction add up to.
    fn add_equation(&mut self, index: usize) {
        let Some(form) = &self.function.points[index].form else { return };
        let [least, most] = if index == 0 { EXACT } else { self.correction(index) };
        let (form, known) = self.solve(&self.raised(form));
        if least == most && matches!(form.terms().next(), Some((_, 1 | -1))) {
            self.equations.push(Equation { form, value: (1 - least).wrapping_sub(known) });
        }
    }

    /// Whether a formula subtracts a loop's entries, ignores them, or adds them.
    fn side(&self, outer: &BTreeSet<u32>, form: &Form) -> Option<Ordering> {
        let entries = form.only(|counter| outer.contains(&counter));
        let value = |(counter, factor)| self.function.count(counter).saturating_mul(factor);
        let side = entries.terms().map(value).fold(0, i64::saturating_add).cmp(&0);
        (side.is_ne() || entries.terms().next().is_none()).then_some(side)
    }

    /// The test of a pattern can have a counter and no region. The code after the `match` would pass
    /// for its home, were it not that an arm's formula adds the counter first.
    fn without_false_homes(&self, mut homes: BTreeMap<u32, usize>) -> BTreeMap<u32, usize> {
        for (index, point) in self.function.points.iter().enumerate() {
            let Some(form) = point.form.as_ref().filter(|form| !self.is_body(form)) else {
                continue;
            };
            for (counter, _) in form.terms().filter(|(_, factor)| *factor > 0) {
                if homes.get(&counter).is_some_and(|&home| home > index) {
                    homes.remove(&counter);
                }
            }
        }
        homes
    }

    /// Whether a formula is derived from the visits to the loop's head less its entries.
    fn is_body(&self, form: &Form) -> bool {
        self.round
            .as_ref()
            .is_some_and(|round| self.side(&round.outer, form) == Some(Ordering::Less))
    }

    fn find_round(&self) -> Option<Round> {
        let [around] = self.site.loops[..] else { return None };
        if !around.repeats(self.site.start) || self.site.kind == CallKind::Unknown {
            return None;
        }
        let earlier = self.function.forms(|at| at < self.site.start && !around.repeats(at));
        let outer = earlier.flat_map(Form::terms).map(|(counter, _)| counter).collect();
        let side = |form: &Form| self.side(&outer, form);

        // The body's formula adds the counters of the ways out that follow it.
        let passed = self.on_the_way.iter().map(|&index| &self.function.points[index]);
        let body = passed.filter(|point| around.repeats(point.at)).flat_map(|point| &point.form);
        let body: Vec<&Form> = body.filter(|form| side(form) == Some(Ordering::Less)).collect();
        let is_way_out = |(counter, factor): (u32, i64)| {
            factor > 0 && body.iter().any(|form| form.factor(counter) > 0)
        };
        let holder = self.holder.and_then(|holder| self.function.points[holder].form.as_ref());
        let would_repeat = holder.is_some_and(|form| match side(form) {
            Some(Ordering::Less) => true,
            Some(Ordering::Equal) => !body.is_empty() && !form.terms().any(is_way_out),
            Some(Ordering::Greater) | None => false,
        });
        Some(Round { outer, would_repeat })
    }

    /// An earlier region is on the way if its formula is at least that of a later one on the way,
    /// as when it is that one's plus another arm's.
    fn find_way(&self) -> BTreeSet<usize> {
        let points = self.function.points;
        let mut way: BTreeSet<usize> = points.first().map(|_| 0).into_iter().collect();
        let Some(holder) = self.holder else { return way };
        way.insert(holder);
        let arguments = (holder..points.len())
            .filter(|&index| points[index].region.is_some() && points[index].at < self.site.end);
        way.extend(arguments.filter(|&index| self.is_like_holder(index)));

        let Some(mut later) = points[holder].form.as_ref() else { return way };
        let arms: BTreeSet<&Form> = self.function.forms(|_| true).collect();
        for (index, point) in points[..holder].iter().enumerate().rev() {
            let Some(form) = &point.form else { continue };
            let rest = form.plus(later, -1);
            let is_rest = |arm: &&Form| rest.plus(arm, -1).is_never_negative();
            if rest.is_never_negative() || arms.iter().any(is_rest) {
                way.insert(index);
                later = form;
            }
        }
        way
    }

    fn is_like_holder(&self, index: usize) -> bool {
        let points = self.function.points;
        let form = points[index].form.as_ref();
        form.is_some() && self.holder.is_some_and(|holder| points[holder].form.as_ref() == form)
    }
}
