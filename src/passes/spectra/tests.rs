use super::Layout;
use crate::model::{Entity, EntityId, EntityKind, Measures, Spectrum};
use crate::passes::writer::LogWriter;

fn entities(names: &[&str]) -> Vec<Entity> {
    names.iter().map(|name| Entity::from_name(&format!("a.rs:{name}"))).collect()
}

fn layout(text: &str, functions: &[&str], regions: &[&str]) -> Layout {
    let functions = entities(functions);
    let regions = entities(regions);
    let kinds = [(EntityKind::Function, &functions[..]), (EntityKind::Region, &regions[..])];
    Layout::new(kinds, &[("a.rs".to_owned(), text.to_owned())].into(), &Measures::default())
}

fn spectrum(counts: &[u64]) -> Spectrum {
    Spectrum::new((0..).map(EntityId::new).zip(counts.iter().copied()))
}

/// The counts of regions that were recorded on `then`, as they come out on `now`, and whether they fit.
fn carried(counts: &[u64], then: &Layout, now: &Layout) -> (Spectrum, bool) {
    let mut writer = LogWriter::default();
    let spectra = writer.spectra(then, [(EntityKind::Region, &spectrum(counts))]);
    let translation = writer.finish().translation(now);
    (translation.spectrum(&spectra, EntityKind::Region).unwrap(), translation.fits(&spectra))
}

#[test]
fn counts_follow_functions_that_change_places() {
    let then = layout("f\n\n}\ng", &["1:1-3:2 f", "4:1-4:9 g"], &["1:1-1:5", "2:1-2:5", "4:1-4:9"]);
    let now =
        layout("g\n\n\n\nf\n\n}", &["1:1-1:9 g", "5:1-7:2 f"], &["1:1-1:9", "5:1-5:5", "6:1-6:5"]);
    assert_eq!(carried(&[1, 2, 3], &then, &now), (spectrum(&[3, 1, 2]), true));
}

#[test]
fn a_function_with_other_regions_loses_its_counts_and_no_other_does() {
    let then = layout("", &["1:1-3:2 f", "4:1-4:9 g"], &["1:1-1:5", "2:1-2:5", "4:1-4:9"]);
    let now = layout("", &["1:1-3:2 f", "4:1-4:9 g"], &["1:1-1:5", "4:1-4:9"]);
    assert_eq!(carried(&[1, 2, 3], &then, &now), (spectrum(&[0, 3]), false));
    assert_eq!(carried(&[0, 0, 3], &then, &now), (spectrum(&[0, 3]), true));
}

#[test]
fn a_closure_holds_its_own_regions_and_what_is_in_no_function_keeps_its_counts() {
    let functions = ["1:1-5:2 f", "2:1-3:2 f::{closure#0}"];
    let then = layout("", &functions, &["1:1-1:5", "2:1-2:5", "4:1-4:5", "9:1-9:5"]);
    let now = layout("", &functions, &["1:1-1:5", "2:1-2:3", "2:4-2:5", "4:1-4:5", "9:1-9:5"]);
    assert_eq!(carried(&[1, 2, 3, 4], &then, &now), (spectrum(&[1, 0, 0, 3, 4]), false));
}

#[test]
fn namesakes_go_by_their_text_without_comments() {
    let regions = ["1:1-1:5", "2:1-2:5"];
    let then = layout("u8()\nu16()", &["1:1-1:5 from", "2:1-2:6 from"], &regions);
    let now = layout("u16()\nu8( // Why.\n)", &["1:1-1:6 from", "2:1-3:2 from"], &regions);
    assert_eq!(carried(&[8, 16], &then, &now), (spectrum(&[16, 8]), true));
}

#[test]
fn a_macro_that_gains_an_expansion_keeps_its_counts() {
    let then = layout("", &["1:1-1:9 second"], &["1:1-1:9"]);
    let now = layout("", &["1:1-1:9 first | second"], &["1:1-1:9"]);
    assert_eq!(carried(&[7], &then, &now), (spectrum(&[7]), true));
}

#[test]
fn counts_do_not_fit_once_arms_or_twins_have_changed_places() {
    let regions = ["1:1-1:9", "2:1-2:9"];
    let arms = |text| layout(text, &["1:1-2:9 f"], &regions);
    assert!(carried(&[1, 0], &arms("A => 1\nB => 2"), &arms("A  =>  1\nB => 2")).1);
    assert!(!carried(&[1, 0], &arms("A => 1\nB => 2"), &arms("B => 2\nA => 1")).1);
    let twins = |text| layout(text, &["1:5-1:8 n", "2:5-2:8 n"], &["1:5-1:8", "2:5-2:8"]);
    assert!(!carried(&[1, 0], &twins("u8  n()\nu16 n()"), &twins("u16 n()\nu8  n()")).1);
}
