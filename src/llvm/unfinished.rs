//! What a function's counters prove when some of its calls never returned.
//!
//! The compiler counts in a few places, and derives the other counts on the premise that what
//! enters a block also leaves it (<https://github.com/rust-lang/rust/issues/78544>). An unfinished
//! call breaks that premise: it increments the counters on its way to the panic, and none after.
//! Each derived count is then off by at most one for that call, and the place of the panic usually
//! tells in which direction.
//!
//! Earlier blocks get the real counters, so outside loops only later code is ever miscounted:
//! <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_mir_transform/src/coverage/counters.rs>
//!
//! The *site* is where the call was left, and the *holder* is the region that contains the site. A
//! counter's *home* is the first region whose count is just that counter. We take the counter to be
//! incremented there.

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
    /// The count as the compiler derives it, before any correction.
    pub count: i64,
    /// The formula of the count. It is `None` if llvm-cov has derived the count.
    pub form: Option<Form>,
}

/// How often a point was reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub least: u64,
    pub most: u64,
}

/// The counts of one compiled function in one test. Among the points, the regions come first, in
/// source order.
pub struct Counted<'a> {
    pub points: &'a [Point],
    pub counters: &'a [u64],
}

/// The least and the most that must be added to a derived count, for one unfinished call, to get
/// the true count.
type Correction = [i64; 2];

const EXACT: Correction = [0, 0];
const EITHER_WAY: Correction = [-1, 1];

impl Counted<'_> {
    /// Returns the bounds of each point. `calls` says how many calls were left at each site.
    pub fn bounds(&self, calls: &[(&CallSite, u64)]) -> Vec<Bounds> {
        let views: Vec<_> =
            calls.iter().map(|&(site, times)| (SiteView::new(self, site), times as i64)).collect();
        let entries = self.points.first().map_or(0, |entry| entry.count);
        let of_point = |(index, point): (usize, &Point)| {
            let mut least = point.count;
            let mut most = point.count;
            let mut reached = 0;
            let mut may_have_come = entries;
            // The entry has a real counter, and so needs no correction.
            let applicable = if index == 0 { &[][..] } else { &views[..] };
            for (view, times) in applicable {
                let [lowest, highest] = view.correction(index);
                least = least.saturating_add(lowest * times);
                most = most.saturating_add(highest * times);
                if view.on_the_way.contains(&index) {
                    reached += times;
                } else if view.is_out_of_reach(point.at) {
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
        // The last value for a key wins, so the order is reversed to keep the first region.
        homes.rev().collect()
    }

    /// Whether the counter of a loop's entries has a region before the loop. If it has none, as in
    /// `if a { loop { ... } }`, the loop's exit would be mistaken for that counter's home.
    fn shows_entries(&self, enclosing: &Loop, homes: &BTreeMap<u32, usize>) -> bool {
        let is_earlier = |counter| {
            homes.get(&counter).is_some_and(|&home| self.points[home].at < enclosing.span.start)
        };
        let mut within = self.forms(|at| enclosing.repeats(at)).flat_map(Form::terms);
        enclosing.iterated.is_some() || within.any(|(counter, _)| is_earlier(counter))
    }
}

/// A function as seen from one call site.
struct SiteView<'a> {
    function: &'a Counted<'a>,
    site: &'a CallSite,
    /// The region that holds the site.
    holder: Option<usize>,
    /// The regions that every way to the site passes.
    on_the_way: BTreeSet<usize>,
    /// The home of each counter. It is empty if the homes cannot be trusted.
    homes: BTreeMap<u32, usize>,
    round: Option<Round>,
    /// What is known of the counters that the call incremented, as linear equations in echelon
    /// form.
    equations: Vec<Equation>,
}

/// Describes the loop around a site, if there is just one. Its last iteration was left half done.
struct Round {
    /// The counters that tell how often the loop was entered.
    outer: BTreeSet<u32>,
    /// Whether the site is known to lead on to another round, rather than out of the loop.
    would_repeat: bool,
}

/// States that one unfinished call adds `value` to `form`.
struct Equation {
    form: Form,
    value: i64,
}

impl<'a> SiteView<'a> {
    fn new(function: &'a Counted<'a>, site: &'a CallSite) -> Self {
        let holder = function.points.iter().rposition(|point| {
            matches!(site.kind, CallKind::Written | CallKind::Implied)
                && point.region.is_some_and(|region| region.contains(site.start))
        });
        let mut view = Self {
            function,
            site,
            holder,
            on_the_way: BTreeSet::new(),
            homes: BTreeMap::new(),
            round: None,
            equations: Vec::new(),
        };
        view.on_the_way = view.find_way();
        let homes = function.homes();
        if site.loops.iter().all(|enclosing| function.shows_entries(enclosing, &homes)) {
            view.round = view.find_round();
            view.homes = view.without_false_homes(homes);
        }
        for index in view.on_the_way.clone() {
            view.add_equation(index);
        }
        view
    }

    fn is_in_loop(&self, at: Position) -> bool {
        self.site.loops.iter().any(|enclosing| enclosing.repeats(at))
    }

    /// Whether the code at this position is known to run after the site.
    fn is_later(&self, at: Position) -> bool {
        at >= self.site.end && !self.site.is_unordered(at)
    }

    /// Whether the unfinished call cannot have run this position, not even in an earlier iteration.
    fn is_out_of_reach(&self, at: Position) -> bool {
        self.is_later(at) && !self.is_in_loop(at)
    }

    /// The correction that this site implies for the point at `index`.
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
            _ if is_in_holders_block && is_in_loop => [0, 1],
            _ if is_in_holders_block => EXACT,
            _ => EITHER_WAY,
        }
    }

    /// The correction for a point after the site. The call never got there, so whatever it has
    /// added to the formula must be taken off again.
    fn of_later(&self, form: &Form) -> Correction {
        let raised = self.raised(form);
        let (unknown, value) = self.solve(&raised);
        if unknown.is_zero() {
            return [-value, -value];
        }
        let adds_a_counter = raised.terms().any(|(_, factor)| factor > 0);
        let subtracts_a_counter = raised.terms().any(|(_, factor)| factor < 0);
        let least = if adds_a_counter && !self.is_body(form) { -1 } else { 0 };
        let most = if subtracts_a_counter { 1 } else { 0 };
        [least, most]
    }

    /// The correction for a point that precedes the site in the same loop.
    ///
    /// The count of a loop's body is derived as the visits to its head minus its entries, which
    /// leaves out the unfinished iteration. The count of an exit is derived from the entries, as if
    /// that iteration had taken the exit.
    fn of_earlier_in_round(&self, round: &Round, form: &Form) -> Correction {
        match self.side(&round.outer, form) {
            Some(Ordering::Less) if round.would_repeat => [1, 1],
            Some(Ordering::Less) => [0, 1],
            Some(Ordering::Equal) => EXACT,
            Some(Ordering::Greater) if round.would_repeat => [-1, -1],
            Some(Ordering::Greater) => [-1, 0],
            None => EITHER_WAY,
        }
    }

    /// The part of a formula whose counters the unfinished call may have incremented.
    fn raised(&self, form: &Form) -> Form {
        form.only(|counter| {
            let home = self.homes.get(&counter).map(|&home| self.function.points[home].at);
            self.function.count(counter) > 0 && !home.is_some_and(|at| self.is_later(at))
        })
    }

    /// Eliminates from `form` what the equations determine. Returns the rest of the form, and the
    /// value of the eliminated part.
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

    /// Adds what follows from a region on the way to the site. The call passed it once, so its
    /// formula and its correction add up to 1.
    fn add_equation(&mut self, index: usize) {
        let Some(form) = &self.function.points[index].form else { return };
        let [least, most] = if index == 0 { EXACT } else { self.correction(index) };
        let (form, known) = self.solve(&self.raised(form));
        if least == most && matches!(form.terms().next(), Some((_, 1 | -1))) {
            self.equations.push(Equation { form, value: (1 - least).wrapping_sub(known) });
        }
    }

    /// Whether a formula subtracts a loop's entries (`Less`), ignores them (`Equal`), or adds them
    /// (`Greater`). Returns `None` if it has such counters, but their values add up to 0.
    fn side(&self, outer: &BTreeSet<u32>, form: &Form) -> Option<Ordering> {
        let entries = form.only(|counter| outer.contains(&counter));
        let value = |(counter, factor)| self.function.count(counter).saturating_mul(factor);
        let sum = entries.terms().map(value).fold(0, i64::saturating_add);
        if sum == 0 && !entries.is_zero() {
            return None;
        }
        Some(sum.cmp(&0))
    }

    /// Drops the homes that come after a region whose formula already adds their counter.
    ///
    /// The test of a pattern can have a counter and no region. The code after the `match` would
    /// then be mistaken for that counter's home, but an arm's formula gives it away.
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
        let [enclosing] = self.site.loops[..] else { return None };
        if !enclosing.repeats(self.site.start) || self.site.kind == CallKind::Unknown {
            return None;
        }
        let earlier = self.function.forms(|at| at < self.site.start && !enclosing.repeats(at));
        let outer = earlier.flat_map(Form::terms).map(|(counter, _)| counter).collect();
        let side = |form: &Form| self.side(&outer, form);

        // The body's formula adds the counters of the ways out that follow it.
        let passed = self.on_the_way.iter().map(|&index| &self.function.points[index]);
        let body = passed.filter(|point| enclosing.repeats(point.at)).flat_map(|point| &point.form);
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

    /// Finds the regions that every path to the site passes. An earlier region is one of them if
    /// its formula is at least that of a later one, for example that one's plus another arm's.
    fn find_way(&self) -> BTreeSet<usize> {
        let points = self.function.points;
        let mut way = BTreeSet::new();
        if !points.is_empty() {
            way.insert(0);
        }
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

    /// Whether the point has the same formula as the holder, and so runs whenever that does.
    fn is_like_holder(&self, index: usize) -> bool {
        let points = self.function.points;
        let form = points[index].form.as_ref();
        form.is_some() && self.holder.is_some_and(|holder| points[holder].form.as_ref() == form)
    }
}
