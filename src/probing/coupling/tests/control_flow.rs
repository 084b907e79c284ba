//! Which blocks and edges count, and which paths they make.

use super::*;
use crate::probing::coupling::paths::{MOST_PATHS, Paths};
use crate::probing::coupling::program::Edge;

fn edges(ends: &[impl AsRef<str>]) -> Vec<Vec<Edge>> {
    let mut blocks = vec![Block::default(); ends.len()];
    connect(&graph(ends), &mut blocks, 0);
    blocks.into_iter().map(|block| block.edges).collect()
}

fn ways(edges: &[Edge]) -> Vec<(usize, Option<u32>)> {
    edges.iter().map(|edge| (edge.to, edge.decision)).collect()
}

fn deciding(decision: u32) -> Edge {
    Edge { to: 0, decision: Some(decision), repeats: None }
}

/// The paths after a choice between two decisions.
fn fork(table: &mut PathTable, before: Paths, first: u32) -> Paths {
    let [left, right] = [first, first + 1].map(|way| table.follow(before, &deciding(way)));
    table.or(left, right)
}

#[test]
fn a_block_comes_after_those_that_lead_to_it() {
    // Nothing leads to block 4.
    let ends = [&[3, 2][..], &[], &[1], &[2], &[1]].map(going_to);
    assert_eq!(graph(&ends).order, [0, 3, 2, 1]);
}

#[test]
fn a_branch_to_a_panic_is_no_decision() {
    let ends = [&*going_to(&[1, 2]), "unreachable", "ret void"];
    assert_eq!(graph(&ends).order, [0, 2]);
    assert_eq!(ways(&edges(&ends)[0]), [(2, None)]);
}

#[test]
fn a_call_is_not_followed_where_it_unwinds() {
    let ends = ["invoke void @f() to label %b2 unwind label %b1", "ret void", "ret void"];
    assert_eq!(graph(&ends).order, [0, 2]);
}

#[test]
fn a_function_that_cannot_return_has_no_blocks() {
    assert_eq!(graph(&[going_to(&[1]), going_to(&[1])]).order, [0; 0]);
}

#[test]
fn cases_that_share_a_block_are_one_way() {
    let switch = "switch i8 %n, label %b2 [ i8 0, label %b1 i8 1, label %b1 i8 2, label %b2 ]";
    assert_eq!(ways(&edges(&[switch, "ret void", "ret void"])[0]), [(1, Some(0)), (2, Some(1))]);
}

#[test]
fn the_way_back_names_all_decisions_and_loops_inside() {
    // while 1 { while 2 { 3 } 4 } 5
    let edges = edges(&[&[1][..], &[2, 5], &[3, 4], &[2], &[1], &[]].map(going_to));
    let repeats = edges.iter().enumerate().flat_map(|(from, edges)| {
        edges.iter().filter_map(move |edge| Some((from, edge.repeats.clone()?)))
    });
    assert_eq!(
        repeats.collect::<Vec<_>>(),
        [(3, (902, vec![20, 21])), (4, (901, vec![10, 11, 20, 21, 902]))]
    );
}

#[test]
fn choices_in_a_row_multiply() {
    let mut table = PathTable::new();
    let [first, second] = [0, 2].map(|way| fork(&mut table, Paths::STRAIGHT, way));
    let both = table.then(first, second);
    assert_eq!(table.members(both).len(), 4);
    assert_eq!(fork(&mut table, first, 2), both);
    // A path is a set, so the same choice twice gives one way, the other, or both.
    let twice = table.then(first, first);
    assert_eq!(table.members(twice).len(), 3);
}

#[test]
fn past_the_limit_paths_are_not_told_apart() {
    let mut table = PathTable::new();
    let six = (0..6).fold(Paths::STRAIGHT, |paths, at| fork(&mut table, paths, 2 * at));
    assert_eq!(table.members(six).len(), MOST_PATHS);
    let many = table.or(six, Paths::STRAIGHT);
    assert_eq!(many, Paths::TOO_MANY);
    let onward =
        [table.or(many, six), table.or(six, many), table.then(many, six), table.then(six, many)];
    assert_eq!(onward, [Paths::TOO_MANY; 4]);
}

#[test]
fn a_complete_table_takes_no_new_path() {
    let mut table = PathTable::new();
    let known = fork(&mut table, Paths::STRAIGHT, 0);
    table.is_complete = true;
    let wider = table.or(known, Paths::STRAIGHT);
    assert_eq!(table.members(wider).len(), 3);
    assert_eq!(table.follow(known, &deciding(7)), Paths::TOO_MANY);
}

#[test]
fn a_loop_is_skipped_or_run_whatever_it_decides() {
    let program = program(&[&[
        (&[define(X, 1)], &[1]),
        (&[], &[2, 5]),
        (&[], &[3, 4]),
        (&[], &[1]),
        (&[], &[1]),
        (&[read(X, 2)], &[]),
    ]]);
    assert_eq!(paths(&program), [(1, 2, 2)]);
}

#[test]
fn a_path_has_the_decisions_on_both_sides_of_a_call() {
    let program = program(&[
        &[(&[], &[1, 2]), (&[], &[2]), (&[read(REFERENT, 2)], &[])],
        // The choice before the definition and the one after the call are no part of it.
        &[
            (&[], &[1, 2]),
            (&[], &[2]),
            (&[define(X, 1)], &[3, 4]),
            (&[], &[4]),
            (&[call_with(0, Place::whole(X))], &[5, 6]),
            (&[], &[6]),
            (&[], &[]),
        ],
    ]);
    assert_eq!(paths(&program), [(1, 2, 4)]);
}
