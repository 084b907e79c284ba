use super::*;

const TEXT: &str = r#"target datalayout = "e-m:e-i64:64-i128:128-n8:16:32:64-S128"
%"a::Pair<u8, u64>" = type { i8, i64 }
@text = private unnamed_addr constant [4 x i8] c"a\\\22\00", align 1
@"odd name" = internal thread_local(initialexec) global <{ i8, ptr }> <{ i8 -1, ptr getelementptr inbounds (i8, ptr @text, i64 2) }>, align 8
@outside = external global ptr
@other = unnamed_addr alias i32 (ptr, i64), ptr @f

define internal noundef range(i32 0, 9) i32 @f(ptr align 8 captures(none) %p, i64 %0) #1 !dbg !3 {
  %x = alloca [16 x i8], align 8
    #dbg_declare(ptr %x, !5, !DIExpression(DW_OP_LLVM_fragment, 0, 64), !6)
  %2 = getelementptr inbounds nuw %"a::Pair<u8, u64>", ptr %p, i64 %0, i32 1
; invoke g
  %3 = invoke i32 (i32, ...) @g(i32 1, ptr byval([24 x i8]) align 8 %2, float 0x3FF8000000000000) #2
          to label %"next one" unwind label %pad, !dbg !6

"next one":                                       ; preds = %1
  %4 = phi i32 [ %3, %1 ], [ -1, %"next one" ]
  switch i32 %4, label %pad [
    i32 -2, label %"next one"
  ], !dbg !6

pad:
  %5 = landingpad { ptr, i32 }
          catch ptr null
  %6 = icmp samesign ule <2 x i8> splat (i8 7), zeroinitializer
  %7 = va_arg ptr %p, i32
  unreachable
}

declare i32 @g(i32, ...)
!2 = !DIFile(filename: "src/a.rs", directory: "/w")
!3 = distinct !DISubprogram(name: "f<(u8, u8)>", file: !2, line: 3)
!4 = distinct !DILexicalBlock(scope: !3, file: !2, line: 4, column: 5)
!5 = !DILocalVariable(name: "x", scope: !4, file: !2, line: 4)
!6 = !DILocation(line: 4, column: 9, scope: !4)
"#;

#[test]
fn globals_have_types_and_initializers() {
    let module = Module::new(TEXT).unwrap();
    let id = |name| module.symbol(name).unwrap();
    let variable = |name| module.variable(id(name)).unwrap();
    assert_eq!(variable("text").initializer, Some(Value::Bytes(b"a\\\"\0".to_vec())));
    assert_eq!(variable("outside").initializer, None);
    assert_eq!(variable("other").initializer, Some(Value::Symbol(id("f"), 0)));
    let odd = variable("odd name");
    assert_eq!((odd.ty.size(), odd.align, odd.constant), (9, 8, false));
    let Some(Value::Aggregate(members)) = odd.initializer else { panic!() };
    let members: Vec<Value> = members.into_iter().map(|member| member.value).collect();
    assert_eq!(members, [Value::Bits(255), Value::Symbol(id("text"), 2)]);
    assert!(module.references(id("f")).any(|symbol| symbol == id("g")));
}

#[test]
fn a_body_has_blocks_and_instructions() {
    let module = Module::new(TEXT).unwrap();
    let function = module.function(module.symbol("f").unwrap()).unwrap();
    let op = |block: usize, index: usize| &function.blocks[block].instructions[index].op;
    let Op::Address(address) = op(0, 1) else { panic!() };
    assert_eq!((address.offset, address.scaled[0].1), (8, 16));
    let Op::Call(call) = op(0, 2) else { panic!() };
    assert_eq!(
        (call.continues, &call.copied[..]),
        (Some((BlockId(1), BlockId(2))), &[(1, 24)][..])
    );
    assert_eq!(call.arguments[2].value, Value::Bits(1.5_f32.to_bits().into()));
    let Op::Phi(_, incoming) = op(1, 0) else { panic!() };
    assert_eq!(incoming[1], (BlockId(1), Value::Bits(u32::MAX.into())));
    assert_eq!(incoming[0].0, BlockId(0));
    assert!(matches!(op(1, 1), Op::Switch { cases, .. } if cases == &[(0xffff_fffe, BlockId(1))]));
    assert_eq!(op(2, 0), &Op::LandingPad);
    assert!(matches!(op(2, 1), Op::Compare(Predicate { less: true, greater: false, .. }, ..)));
    assert_eq!(op(2, 2), &Op::Unknown("va_arg ptr %p, i32"));
}

#[test]
fn debug_information_names_places_and_variables() {
    let module = Module::new(TEXT).unwrap();
    let function = module.function(module.symbol("f").unwrap()).unwrap();
    let location = module.location(function.blocks[0].instructions[2].location.unwrap()).unwrap();
    assert_eq!((&*location.file, location.line, location.column), ("/w/src/a.rs", 4, 9));
    assert_eq!(Some(location.subprogram), function.subprogram);
    assert_eq!(module.node(location.subprogram).number("line"), Some(3));
    assert_eq!(module.node(function.records[0].variable).string("name").unwrap(), "x");
}

#[test]
fn other_layouts_are_refused() {
    assert!(Module::new("target datalayout = \"e-m:e-p:32:32-i64:64\"\n").is_err());
}

#[test]
fn what_would_exhaust_stack_or_memory_is_refused() {
    let doubling: String =
        (0..60).map(|n| format!("%t{n} = type {{ %t{0}, %t{0} }}\n", n + 1)).collect();
    for text in [
        format!("@v = global {}i8{} undef", "{".repeat(9000), "}".repeat(9000)),
        format!("@v = global i8 {}0", "{ i8 ".repeat(9000)),
        format!("{doubling}%t60 = type {{}}\n@v = global %t0 undef"),
        "%t = type { %t }\n@v = global %t undef".to_owned(),
        "@v = global <9999999999 x i8> splat (i8 1)".to_owned(),
        "@v = global { [18446744073709551615 x i8], i64 } undef".to_owned(),
    ] {
        let module = Module::new(&text).unwrap();
        assert!(module.variable(module.symbol("v").unwrap()).is_err(), "{text:.60}");
    }
    assert!(Module::new("!99999999999 = !{}").is_err());
    let cycle = "!0 = !DILocation(scope: !0, file: !1)\n!1 = !DIFile(filename: \"a\")";
    assert_eq!(Module::new(cycle).unwrap().location(MetadataId(0)), None);
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]
    #[test]
    fn a_damaged_body_names_only_blocks_that_it_has(at in 0..TEXT.len(), length in 0..40usize) {
        let text = [&TEXT[..at], TEXT.get(at + length..).unwrap_or_default()].concat();
        let Ok(module) = Module::new(&text) else { return Ok(()) };
        for function in module.ids().filter_map(|id| module.function(id).ok()) {
            for instruction in function.blocks.iter().flat_map(|block| &block.instructions) {
                if let Op::Call(Call { continues: Some((then, pad)), .. }) = instruction.op {
                    proptest::prop_assert!(then.max(pad).index() < function.blocks.len());
                }
            }
        }
    }
}
