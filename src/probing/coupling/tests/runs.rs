//! What the trace of one run covers.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

/// Routine 1 defines the static, may let routine 0 replace it, and uses it.
fn optional_write() -> Program {
    program(&[
        &[(&[define(STATIC, 2)], &[])],
        &[(&[define(STATIC, 1)], &[1, 2]), (&[call(0)], &[2]), (&[read(STATIC, 3)], &[])],
    ])
}

#[test]
fn a_run_covers_only_the_pairs_on_its_way() {
    let around = run(&optional_write(), &[(1, 0), (1, 2)]);
    assert_eq!((covered(&around), around.calls, around.is_whole), (vec![(1, 3)], vec![], true));
    // Lines 1 and 3 both run here too, but line 2 comes between.
    let through = run(&optional_write(), &[(1, 0), (1, 1), (0, 0), (1, 2)]);
    assert_eq!(
        (covered(&through), through.calls, through.is_whole),
        (vec![(2, 3)], vec![100], true)
    );
}

#[test]
fn a_trace_that_the_program_cannot_make_is_not_whole() {
    for trace in [
        &[(1, 0)][..],
        &[(1, 2)],
        &[(1, 0), (1, 7)],
        &[(1, 0), (0, 2)],
        &[(1, 0), (1, 1), (1, 2)],
        &[(1, 0), (1, 2), (1, 2)],
        &[(9, 0)],
    ] {
        let seen = run(&optional_write(), trace);
        assert_eq!((seen.is_whole, covered(&seen)), (false, vec![]), "{trace:?}");
    }
}

#[test]
fn the_block_in_which_a_trace_ends_may_not_have_finished() {
    let program = program(&[&[
        (&[define(STATIC, 1), read(STATIC, 2)], &[1]),
        (&[read(STATIC, 3)], &[2]),
        (&[], &[]),
    ]]);
    assert_eq!(covered(&run(&program, &[(0, 0), (0, 1)])), [(1, 2)]);
    assert_eq!(covered(&run(&program, &[(0, 0), (0, 1), (0, 2)])), [(1, 2), (1, 3)]);
}

#[test]
fn a_callback_is_followed_as_often_as_it_ran() {
    let callback = FlowEvent::Call(call_of(Dispatch::Callback, &[0]));
    let program = program(&[
        &[(&[read(STATIC, 2), define(STATIC, 3)], &[])],
        &[(&[define(STATIC, 1), callback, read(STATIC, 4)], &[])],
    ]);
    let after = |times| covered(&run(&program, &[vec![(1, 0)], vec![(0, 0); times]].concat()));
    assert_eq!(after(0), [(1, 4)]);
    assert_eq!(after(1), [(1, 2), (3, 4)]);
    assert_eq!(after(2), [(1, 2), (3, 2), (3, 4)]);
}

#[test]
fn a_call_that_nothing_accounts_for_cuts_a_pair_and_makes_none() {
    let seen = run(&optional_write(), &[(1, 0), (0, 0), (1, 2)]);
    assert_eq!((covered(&seen), seen.is_whole), (vec![], true));
}

#[test]
fn a_static_is_read_from_an_earlier_run_only_before_it_is_written() {
    let low = bytes(STATIC, 0, 4);
    let high = bytes(STATIC, 4, 8);
    let events =
        [FlowEvent::Define(low, 1), FlowEvent::Use(bytes(STATIC, 0, 8), 2), read(REFERENT, 3)];
    let seen = run(&program(&[&[(&events, &[])]]), &[(0, 0)]);
    assert_eq!((seen.read, seen.written), (vec![high], vec![low]));
}

/// The blocks of `if { 1 } else { 2 }`, between 0 and 3.
type Diamond = [Vec<FlowEvent>; 4];

#[derive(Clone, Default)]
struct Execution {
    trace: Vec<(RoutineId, u32)>,
    /// The line that last wrote each byte of the static.
    writers: [Option<AccessId>; 4],
    pairs: BTreeSet<(AccessId, AccessId)>,
}

/// Every way through a routine, with no summaries: it just notes who wrote each byte.
fn execute(routines: &[Diamond], id: RoutineId, before: &Execution) -> Vec<Execution> {
    let range = |place: &Place| place.start as usize..place.end as usize;
    let apply = |event: &FlowEvent, mut now: Execution| {
        match event {
            FlowEvent::Define(place, line) => now.writers[range(place)].fill(Some(*line)),
            FlowEvent::Use(place, line) => {
                let writers = now.writers[range(place)].iter().flatten();
                now.pairs.extend(writers.map(|&writer| (writer, *line)));
            }
            _ => return execute(routines, id - 1, &now),
        }
        vec![now]
    };
    let along = |blocks: [u32; 3]| {
        let mut executions = vec![before.clone()];
        for block in blocks {
            for execution in &mut executions {
                execution.trace.push((id, block));
            }
            for event in &routines[id as usize][block as usize] {
                executions = executions.into_iter().flat_map(|now| apply(event, now)).collect();
            }
        }
        executions
    };
    [along([0, 1, 3]), along([0, 2, 3])].concat()
}

/// Routine 1 can call routine 0.
fn diamond(id: RoutineId) -> impl Strategy<Value = [Vec<(u32, u32, u32)>; 4]> {
    proptest::array::uniform4(prop::collection::vec((0..2 + id, 0..3u32, 1..3u32), 0..3))
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn replay_and_analysis_agree_with_executing_every_way(callee in diamond(0), caller in diamond(1)) {
        let mut line = 0;
        let mut event = |(kind, start, length)| {
            line += 1;
            match kind {
                0 => FlowEvent::Define(bytes(STATIC, start, start + length), line),
                1 => FlowEvent::Use(bytes(STATIC, start, start + length), line),
                _ => call(0),
            }
        };
        let routines: [Diamond; 2] = [callee, caller]
            .map(|blocks| blocks.map(|block| block.into_iter().map(&mut event).collect()));
        let [callee, caller] = routines.each_ref().map(|[a, b, c, d]| {
            [(&a[..], &[1, 2][..]), (b, &[3]), (c, &[3]), (d, &[])]
        });
        let program = program(&[&callee, &caller]);
        let mut possible = BTreeSet::new();
        for start in [0, 1] {
            for Execution { trace, pairs: expected, .. } in execute(&routines, start, &Execution::default()) {
                let seen = run(&program, &trace);
                prop_assert!(seen.is_whole);
                prop_assert_eq!(covered(&seen), expected.iter().copied().collect::<Vec<_>>(), "{:?}", trace);
                possible.extend(expected);
            }
        }
        prop_assert_eq!(pairs(&program), possible.into_iter().collect::<Vec<_>>());
    }
}
