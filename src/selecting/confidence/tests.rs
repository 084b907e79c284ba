use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::model::{Coverage, EditedLines, EntityId, Place, Span, Suite};
use crate::testing;

/// Each test has a row of counts, and `binary` says where it is.
struct Fixture {
    suite: Suite,
    coverage: Coverage,
}

impl Fixture {
    fn new(rows: &[Vec<u64>], binary: impl Fn(usize) -> &'static str) -> Self {
        let names = (0..rows.len()).map(|test| format!("{} t{test:05}", binary(test)));
        Self { suite: testing::suite(names), coverage: testing::coverage(rows) }
    }

    fn forecast(&self, lines: &[(u32, u32)], usage: Option<&[f32]>) -> Forecast {
        let locator = Locator::new(&self.coverage);
        let edit = |&(first, last)| locator.of_lines(&EditedLines::new("lib.rs", first, last).0);
        let edits: Vec<Edit> = lines.iter().map(edit).collect();
        let tests: Vec<TestId> = self.suite.ids().collect();
        let modeller = Modeller::new(&self.suite, &self.coverage, usage, &tests, &edits);
        Forecast {
            affected: modeller.running(edits.iter().flat_map(|edit| &edit.edited)),
            edits: edits.iter().filter_map(|edit| modeller.model(edit)).collect(),
            ..Forecast::default()
        }
    }

    fn choose(&self, forecast: &Forecast, target: &str, builds: &[(&str, f64)]) -> Vec<TestId> {
        let builds: BTreeMap<_, _> = builds.iter().map(|&(id, time)| (id.into(), time)).collect();
        let costs = Costs::new(&self.suite, None, &builds);
        let chooser = Chooser::new(forecast, target.parse().unwrap(), costs, self.suite.ids());
        chooser.map(|pick| pick.test).collect()
    }
}

#[test]
fn a_test_that_runs_the_edit_unlike_the_others_comes_early() {
    let mut rows = vec![vec![1, 1, 0]; 200];
    rows[77] = vec![1, 1, 1];
    rows[150] = vec![20, 20, 0];
    let fixture = Fixture::new(&rows, |_| "a");
    let chosen = fixture.choose(&fixture.forecast(&[(1, 3)], None), "0.95", &[]);
    assert_eq!(chosen[..2], [77, 150].map(TestId::new));
    assert!(chosen.len() < 40, "{}", chosen.len());
}

#[test]
fn the_last_of_a_few_quick_tests_is_not_left() {
    let fixture = Fixture::new(&vec![vec![1]; 5], |_| "a");
    assert_eq!(fixture.choose(&fixture.forecast(&[(1, 1)], None), "0.95", &[]).len(), 5);
}

#[test]
fn a_small_edit_does_not_drown_among_large_ones() {
    let mut rows = vec![vec![1; 300]; 100];
    for (test, row) in rows.iter_mut().enumerate() {
        row[299] = u64::from(test == 42);
    }
    let fixture = Fixture::new(&rows, |_| "a");
    let chosen = fixture.choose(&fixture.forecast(&[(1, 100), (300, 300)], None), "0.5", &[]);
    assert!(chosen.contains(&TestId::new(42)));
}

#[test]
fn a_binary_is_built_only_for_what_the_built_ones_cannot_show() {
    let mut rows = vec![vec![1, 0]; 300];
    let fixture = Fixture::new(&rows, |test| if test < 50 { "a" } else { "b" });
    let in_a = |fixture: &Fixture| {
        let chosen = fixture.choose(&fixture.forecast(&[(1, 2)], None), "0.9", &[("a", 30.0)]);
        chosen.iter().any(|test| test.index() < 50)
    };
    assert!(!in_a(&fixture));
    rows[3][1] = 1;
    assert!(in_a(&Fixture::new(&rows, |test| if test < 50 { "a" } else { "b" })));
}

#[test]
fn code_that_users_run_is_tested_first() {
    let fixture = Fixture::new(&[vec![1, 0], vec![0, 1]], |_| "a");
    for (usage, first) in [([1.0, 0.0], 0), ([0.0, 1.0], 1)] {
        let chosen = fixture.choose(&fixture.forecast(&[(1, 2)], Some(&usage)), "0.95", &[]);
        assert_eq!(chosen[0], TestId::new(first));
    }
}

#[test]
fn earlier_passes_count_and_a_required_test_that_is_left_voids_the_figure() {
    let fixture = Fixture::new(&vec![vec![1]; 100], |_| "a");
    let mut forecast = fixture.forecast(&[(1, 1)], None);
    forecast.passed = fixture.choose(&forecast, "0.95", &[]);
    assert_eq!(fixture.choose(&forecast, "0.95", &[]), []);
    assert!(forecast.assurance([]).reached >= 0.95);
    forecast.required = vec![TestId::new(1)];
    assert_eq!(forecast.assurance([]).reached, 0.0);
}

#[test]
fn hunks_are_one_edit_if_they_are_close_and_in_one_function() {
    let coverage = testing::coverage(&[[1; 20]]);
    let place = |first, last| Place { path: "lib.rs".into(), span: Span::new([first, 1, last, 9]) };
    let hunks = [place(2, 2), place(4, 4), place(9, 12)];
    let edits = Locator::new(&coverage).of_hunks(&hunks, &[place(1, 10), place(11, 20)]);
    let lines = |entities: &[EntityId]| entities.iter().map(|id| id.index() + 1).collect();
    let edited: Vec<Vec<usize>> = edits.iter().map(|edit| lines(&edit.edited)).collect();
    assert_eq!(edited, [[2, 4], [9, 10], [11, 12]]);
    assert_eq!(edits[2].function.len(), 10);
}

proptest! {
    #![proptest_config(testing::seeded())]
    #[test]
    fn a_selection_reaches_its_target_on_the_way_to_a_higher_one(
        rows in vec(vec(prop_oneof![Just(0), 1..20u64], 8), 1..25),
    ) {
        let fixture = Fixture::new(&rows, |_| "a");
        let forecast = fixture.forecast(&[(1, 2), (5, 7)], None);
        let chosen = fixture.choose(&forecast, "0.9", &[]);
        prop_assert!(forecast.assurance(chosen.iter().copied()).reached >= 0.9);
        let reaches = |&count: &usize| forecast.assurance(chosen[..count].iter().copied()).reached >= 0.9;
        let needed = (0..=chosen.len()).find(reaches).unwrap();
        prop_assert!(fixture.choose(&forecast, "0.99", &[]).starts_with(&chosen[..needed]));
        for edit in &forecast.edits {
            let mut odds = Odds::new(edit);
            let mut total = 0.0;
            for (position, &test) in edit.tests.iter().enumerate() {
                total += odds.gain(position).unwrap();
                odds.pass(test);
            }
            prop_assert!((total - 1.0_f64).abs() < 1e-9, "the gains add up to {}", total);
        }
    }
}
