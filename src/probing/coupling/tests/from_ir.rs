//! From IR and a trace to the pairs, calls and paths between components.

use camino::Utf8Path;

use crate::model::settings::ComponentGroup;
use crate::probing::coupling::{Attribution, Coupling, Covered};

/// Stands for this, with the lines of `pump.rs` and `valve.rs` numbered as one:
///
/// ```text
/// 1  fn run(c: bool) {            11  fn open(state: &mut State) {
/// 2      state.rate = 1;          12      state.level = state.rate;
/// 3      state.level = 2;         13      OPENED += 1;
/// 4      if c {                   14  }
/// 5          valve::open(&mut state);
/// 6      }
/// 7      state.level;
/// 8  }
/// ```
const IR: &str = r#"
@OPENED = global i32 0, !dbg !40
@__sancov_gen_ = private global [3 x i32] zeroinitializer

define void @"covrel_runtime::measure"() {
  call void @run(i1 true)
  ret void
}

define void @run(i1 %c) !dbg !5 {
start:
  %state = alloca [8 x i8], align 4
    #dbg_declare(ptr %state, !20, !DIExpression(), !22)
  call void @__sanitizer_cov_trace_pc_guard(ptr @__sancov_gen_)
  store i32 1, ptr %state, !dbg !22
  %level = getelementptr inbounds i8, ptr %state, i64 4, !dbg !23
  store i32 2, ptr %level, !dbg !23
  br i1 %c, label %then, label %end, !dbg !24
then:
  call void @__sanitizer_cov_trace_pc_guard(ptr getelementptr (i8, ptr @__sancov_gen_, i64 4))
  call void @open(ptr %state), !dbg !25
  br label %end, !dbg !25
end:
  call void @__sanitizer_cov_trace_pc_guard(ptr getelementptr (i8, ptr @__sancov_gen_, i64 8))
  %0 = load i32, ptr %level, !dbg !27
  ret void, !dbg !27
}

define void @open(ptr %state) !dbg !6 {
start:
  %state.dbg.spill = alloca [8 x i8], align 8
  call void @__sanitizer_cov_trace_pc_guard(ptr @__sancov_gen_)
  store ptr %state, ptr %state.dbg.spill
    #dbg_declare(ptr %state.dbg.spill, !30, !DIExpression(), !32)
  %0 = load i32, ptr %state, !dbg !32
  %level = getelementptr inbounds i8, ptr %state, i64 4, !dbg !32
  store i32 %0, ptr %level, !dbg !32
  %1 = load i32, ptr @OPENED, !dbg !33
  %2 = add i32 %1, 1, !dbg !33
  store i32 %2, ptr @OPENED, !dbg !33
  ret void, !dbg !33
}

declare void @__sanitizer_cov_trace_pc_guard(ptr)
!0 = !DINamespace(name: "plant", scope: null)
!1 = !DIFile(filename: "src/pump.rs", directory: "/w")
!2 = !DIFile(filename: "src/valve.rs", directory: "/w")
!3 = !DINamespace(name: "pump", scope: !0)
!4 = !DINamespace(name: "valve", scope: !0)
!5 = distinct !DISubprogram(name: "run", scope: !3, file: !1, line: 1)
!6 = distinct !DISubprogram(name: "open", scope: !4, file: !2, line: 11)
!10 = !DIBasicType(name: "u32", size: 32)
!11 = !DICompositeType(tag: DW_TAG_structure_type, name: "State", scope: !3, size: 64, elements: !12)
!12 = !{!13, !14}
!13 = !DIDerivedType(tag: DW_TAG_member, name: "rate", baseType: !10, size: 32)
!14 = !DIDerivedType(tag: DW_TAG_member, name: "level", baseType: !10, size: 32, offset: 32)
!15 = !DIDerivedType(tag: DW_TAG_pointer_type, name: "&mut State", baseType: !11, size: 64)
!20 = !DILocalVariable(name: "state", scope: !5, type: !11)
!22 = !DILocation(line: 2, scope: !5)
!23 = !DILocation(line: 3, scope: !5)
!24 = !DILocation(line: 4, scope: !5)
!25 = !DILocation(line: 5, scope: !5)
!27 = !DILocation(line: 7, scope: !5)
!30 = !DILocalVariable(name: "state", arg: 1, scope: !6, type: !15)
!32 = !DILocation(line: 12, scope: !6)
!33 = !DILocation(line: 13, scope: !6)
!40 = !DIGlobalVariableExpression(var: !41, expr: !DIExpression())
!41 = distinct !DIGlobalVariable(name: "OPENED", scope: !4, file: !2, type: !10)
"#;

/// Positions among the worker's blocks. The first belongs to a function that is not measured.
const START: usize = 1;
const THEN: usize = 2;
const END: usize = 3;
const OPEN: usize = 4;

/// An ELF file with nothing but these symbols.
fn executable(symbols: &[(&str, u64)]) -> Vec<u8> {
    let words =
        |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let mut table = vec![0; 24];
    let mut names = vec![0];
    for (name, address) in symbols {
        table.extend(words(&[names.len() as u64, *address, 0]));
        names.extend(name.bytes().chain([0]));
    }
    let table_size = table.len() as u64;
    let names_size = names.len() as u64;
    // After the header come three section headers: none, the symbols and their names.
    let header =
        words(&[0, 1 << 32 | 62 << 16 | 2, 0, 0, 64, 64 << 32, 2 << 48 | 3 << 32 | 64 << 16]);
    let of_table = words(&[2 << 32, 0, 0, 256, table_size, 2, 8, 24]);
    let of_names = words(&[3 << 32, 0, 0, 256 + table_size, names_size, 0, 1, 0]);
    [b"\x7fELF\x02\x01\x01\0".to_vec(), header, vec![0; 64], of_table, of_names, table, names]
        .concat()
}

fn attributing<T>(groups: &[(&str, &str)], work: impl FnOnce(&Attribution<'_>) -> T) -> T {
    let group = |&(name, pattern): &(&str, &str)| ComponentGroup {
        name: name.to_owned(),
        patterns: vec![pattern.to_owned()],
    };
    work(&Attribution {
        root: Utf8Path::new("/w"),
        packages: &[("plant".to_owned(), "/w".into()), ("inner".to_owned(), "/w/other/in".into())],
        unmeasured: &["/w/other".into()],
        groups: &groups.iter().map(group).collect::<Vec<_>>(),
        read: &|_| None,
    })
}

fn coupling(groups: &[(&str, &str)]) -> Coupling {
    // A function may lie before the anchor. Only its first block has its distance.
    let executable = executable(&[("covrel_call_begins", 500), ("run", 600), ("open", 400)]);
    let layout = [7, 100, 0, 0, -100].map(i64::to_le_bytes).concat();
    attributing(groups, |attribution| {
        Coupling::new(&[IR.to_owned()], &executable, &layout, attribution).unwrap()
    })
}

fn follow(coupling: &mut Coupling, blocks: &[usize]) -> Covered {
    let numbers = blocks.iter().flat_map(|&block| coupling.block_numbers()[block].to_le_bytes());
    coupling.follow(&numbers.collect::<Vec<_>>())
}

#[test]
fn only_pairs_and_calls_between_components_count() {
    let coupling = coupling(&[]);
    assert_eq!(coupling.components.iter().collect::<Vec<_>>(), ["plant::pump", "plant::valve"]);
    let pairs = coupling.pairs.iter().map(|pair| {
        (format!("{} {} to {}", pair.definition.name, pair.definition, pair.usage), pair.paths)
    });
    // Line 3 reaches line 7 too, but within one component.
    assert_eq!(
        pairs.collect::<Vec<_>>(),
        [
            ("state.rate src/pump.rs:2 to src/valve.rs:12".to_owned(), Some(1)),
            ("state.level src/valve.rs:12 to src/pump.rs:7".to_owned(), Some(1)),
        ]
    );
    let calls = coupling.calls.iter().map(|call| format!("{} {call}", call.name));
    assert_eq!(calls.collect::<Vec<_>>(), ["open src/pump.rs:5"]);
}

#[test]
fn modules_of_one_group_are_not_coupled() {
    let coupling = coupling(&[("all", "plant")]);
    assert_eq!(coupling.components.iter().collect::<Vec<_>>(), ["all"]);
    assert_eq!((coupling.pairs.len(), coupling.calls.len()), (0, 0));
}

#[test]
fn a_trace_covers_pairs_calls_and_paths_and_shows_carried_state() {
    let mut coupling = coupling(&[]);
    assert!(follow(&mut coupling, &[START, END]) == Covered::default());
    assert_eq!(coupling.carried_state().len(), 0);

    let mut covered = follow(&mut coupling, &[START, THEN, OPEN, END]);
    covered.pairs.sort_unstable();
    covered.paths.sort_unstable();
    assert_eq!((covered.pairs, covered.calls), (vec![0, 1], vec![0]));
    assert_eq!(covered.paths.iter().map(|path| path.0).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(coupling.carried_state().iter().collect::<Vec<_>>(), ["OPENED"]);
    assert_eq!((coupling.partly_followed, coupling.unforeseen.len()), (0, 0));
}

#[test]
fn a_trace_that_is_cut_off_is_counted() {
    let mut coupling = coupling(&[]);
    assert_eq!(coupling.block_numbers()[0], 0);
    assert_eq!(follow(&mut coupling, &[START, THEN, 0]).pairs, [0; 0]);
    assert_eq!(coupling.partly_followed, 1);
}

#[test]
fn a_file_belongs_to_the_innermost_package() {
    let shown = |file| attributing(&[], |attribution| attribution.shown(Utf8Path::new(file)));
    assert_eq!(shown("/w/src/a.rs").as_deref(), Some("src/a.rs"));
    assert_eq!(shown("/w/other/a.rs"), None);
    assert_eq!(shown("/w/other/in/a.rs").as_deref(), Some("other/in/a.rs"));
    assert_eq!(shown("/wide/a.rs"), None);
}

#[test]
fn a_group_matches_whole_names_and_the_first_wins() {
    let component = |groups: &[(&str, &str)]| {
        attributing(groups, |attribution| attribution.component("src/pump/a.rs", "plant::pump::a"))
    };
    for pattern in ["src/pump", "src/pump/a.rs", "src/*/a.rs", "plant::pump", "plant::*::a"] {
        assert_eq!(component(&[("first", pattern), ("second", "plant")]), "first", "{pattern}");
    }
    for pattern in ["src/pu", "plant::pu", "pump"] {
        assert_eq!(component(&[("first", pattern)]), "plant::pump::a", "{pattern}");
    }
}
