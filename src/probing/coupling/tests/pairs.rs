//! Which definitions reach which uses.

use super::*;
use crate::probing::coupling::program::Move;

#[test]
fn only_the_last_definition_on_each_way_reaches() {
    let program = program(&[&[
        (&[define(X, 1), define(X, 2), define(Y, 3)], &[1, 2]),
        (&[define(X, 4)], &[2]),
        (&[read(X, 5)], &[]),
    ]]);
    assert_eq!(paths(&program), [(2, 5, 1), (4, 5, 1)]);
}

#[test]
fn a_definition_reaches_the_next_round_of_a_loop() {
    let program =
        program(&[&[(&[define(X, 1)], &[1]), (&[read(X, 2), define(X, 3)], &[1, 2]), (&[], &[])]]);
    assert_eq!(pairs(&program), [(1, 2), (3, 2)]);
}

#[test]
fn a_parameter_couples_at_its_first_use_and_a_static_at_each() {
    let value = Root::Value(0);
    let program = program(&[
        &[(&[read(value, 3), read(value, 4), read(STATIC, 5), read(STATIC, 6)], &[])],
        &[(&[define(X, 1), define(STATIC, 2), call_with(0, Place::whole(X))], &[])],
    ]);
    assert_eq!(pairs(&program), [(1, 3), (2, 5), (2, 6)]);
}

#[test]
fn a_callee_writes_through_a_reference_but_not_through_a_copy() {
    let after_writing = |root| {
        pairs(&program(&[
            &[(&[define(root, 2)], &[])],
            &[(&[define(X, 1), call_with(0, Place::whole(X)), read(X, 3)], &[])],
        ]))
    };
    assert_eq!(after_writing(REFERENT), [(2, 3)]);
    assert_eq!(after_writing(Root::Value(0)), [(1, 3)]);
}

#[test]
fn a_write_that_a_callee_may_skip_leaves_both_definitions() {
    let program = program(&[
        &[(&[], &[1, 2]), (&[define(REFERENT, 2)], &[2]), (&[], &[])],
        &[(&[define(X, 1), call_with(0, Place::whole(X)), read(X, 3)], &[])],
    ]);
    assert_eq!(pairs(&program), [(1, 3), (2, 3)]);
}

#[test]
fn fields_stay_apart_through_two_calls() {
    let field = |start, line| FlowEvent::Use(bytes(X, start, start + 4), line);
    // The offsets add up: bytes 12 to 16 are written.
    let program = program(&[
        &[(&[FlowEvent::Define(bytes(REFERENT, 0, 4), 2)], &[])],
        &[(&[call_with(0, bytes(REFERENT, 4, 8))], &[])],
        &[(
            &[define(X, 1), call_with(1, bytes(X, 8, 20)), field(8, 3), field(12, 4), field(16, 5)],
            &[],
        )],
    ]);
    assert_eq!(pairs(&program), [(1, 3), (1, 5), (2, 4)]);
}

#[test]
fn a_returned_value_couples_once_even_if_it_is_only_lent() {
    let returned = Some((exactly(Place::whole(X)), 2));
    let returning = FlowEvent::Call(Call { result: returned, ..call_of(Dispatch::Direct, &[0]) });
    let from_callee = |first| {
        let mut found = pairs(&program(&[
            &[(&[define(Root::Result, 1)], &[])],
            &[(&[returning.clone(), first, read(X, 4)], &[])],
        ]));
        found.retain(|pair| pair.0 == 1);
        found
    };
    assert_eq!(from_callee(read(X, 3)), [(1, 3)]);
    assert_eq!(from_callee(FlowEvent::Lend(Place::whole(X), 3)), [(1, 3)]);
    assert_eq!(from_callee(read(Y, 3)), [(1, 4)]);
}

#[test]
fn a_copy_keeps_the_definition_or_is_one() {
    let through_copy = |keeps_definitions| {
        let from = Place::whole(X);
        let to = exactly(Place::whole(Y));
        let copy = Move { from, to, definition: 3, keeps_definitions, keeps_returned: false };
        pairs(&program(&[&[(
            &[define(Y, 1), define(X, 2), FlowEvent::Move(copy), read(Y, 4)],
            &[],
        )]]))
    };
    assert_eq!(through_copy(true), [(2, 4)]);
    assert_eq!(through_copy(false), [(3, 4)]);
}

#[test]
fn a_dynamic_call_enters_one_target_and_a_callback_any_number() {
    let by = |dispatch| {
        pairs(&program(&[
            &[(&[read(STATIC, 2), define(STATIC, 3)], &[])],
            &[(&[define(STATIC, 4)], &[])],
            &[(
                &[define(STATIC, 1), FlowEvent::Call(call_of(dispatch, &[0, 1])), read(STATIC, 5)],
                &[],
            )],
        ]))
    };
    assert_eq!(by(Dispatch::Dynamic), [(1, 2), (3, 5), (4, 5)]);
    assert_eq!(by(Dispatch::Callback), [(1, 2), (1, 5), (3, 2), (3, 5), (4, 2), (4, 5)]);
}

#[test]
fn recursion_settles() {
    // Line 3 runs only after a deeper call, which has ended at line 2 or at line 4.
    let program = program(&[&[
        (&[define(STATIC, 1)], &[1, 2]),
        (&[define(STATIC, 2)], &[]),
        (&[call(0), read(STATIC, 3), define(STATIC, 4)], &[]),
    ]]);
    assert_eq!(pairs(&program), [(2, 3), (4, 3)]);
}

#[test]
fn recursion_that_walks_a_pointer_is_given_up() {
    let onward = call_with(0, Place { start: 1, ..Place::whole(REFERENT) });
    let program = program(&[&[
        (&[FlowEvent::Use(bytes(REFERENT, 0, 1), 1)], &[1, 2]),
        (&[onward], &[2]),
        (&[], &[]),
    ]]);
    assert!(analysis::reaching(&program, &mut PathTable::new()).is_none());
}

#[test]
fn nothing_reaches_past_a_call_that_never_returns() {
    let program = program(&[
        &[(&[], &[0])],
        &[(&[define(X, 1)], &[1, 2]), (&[call(0), read(X, 2)], &[]), (&[read(X, 3)], &[])],
    ]);
    assert_eq!(pairs(&program), [(1, 3)]);
}
