//! Tests that prints from Mach-O and COFF follow the same rules as those from ELF.

mod edits;

use std::process::Command;

use super::{Edge, Graph, PathPrefixes, Unit};

const LINUX: &str = "x86_64-unknown-linux-gnu";
const APPLE: &str = "aarch64-apple-darwin";
const WINDOWS: &str = "x86_64-pc-windows-msvc";

/// An object file from LLVM's assembler. Without `core`, rustc needs no library for the target.
fn assembled(target: &str, assembly: &str) -> Vec<u8> {
    let syntax = if target == APPLE { "" } else { ", att_syntax" };
    let source = format!(
        "#![feature(no_core, rustc_attrs)] #![no_core]
        #[rustc_builtin_macro] macro_rules! global_asm {{ () => {{}} }}
        global_asm!({assembly:?}, options(raw{syntax}));"
    );
    let directory = tempfile::tempdir().unwrap();
    fs_err::write(directory.path().join("a.rs"), source).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["a.rs", "--crate-type=lib", "--emit=obj=a.o", "-Awarnings", "--target", target]);
    assert!(rustc.env("RUSTC_BOOTSTRAP", "1").current_dir(&directory).status().unwrap().success());
    fs_err::read(directory.path().join("a.o")).unwrap()
}

/// A program in which `a::f` has counters, and what its print should and should not depend on.
struct Program {
    target: &'static str,
    /// The assembly of each object file. `HASH` stands for the hash of the name of `a::f`.
    files: &'static [&'static str],
    /// Replacements of one text with another that must change the print.
    relevant_edits: &'static [(&'static str, &'static str)],
    /// Replacements that must not change it.
    irrelevant_edits: &'static [(&'static str, &'static str)],
}

const MACH_O: Program = Program {
    target: APPLE,
    files: &[r#"
        .text
        __RNvC1a9neighbour: nop
            ret
        __RNvC1a1f: .cfi_startproc
            .cfi_personality 155, _rust_eh_personality
            .cfi_lsda 16, GCC_except_table1
            adrp x0, l_text@PAGE
            add x0, x0, l_text@PAGEOFF
            mov w1, #14
            adrp x2, __RNvC1a5FIRST@PAGE+4
            bl __RNvC1a6helper
            ret
            .cfi_endproc
        __RNvC1a6helper: mov w0, #7
            ret
        .section __TEXT,__gcc_except_tab
        GCC_except_table1: .byte 255, 255, 1, 21
        .section __TEXT,__const
        l_before: .ascii "before"
        l_text: .ascii "/checkout/data"
            .p2align 4
        l_after: .quad 1
        .data
        __RNvC1a5FIRST: .quad 31
            .alt_entry __RNvC1a6SECOND
        __RNvC1a6SECOND: .quad 32
        __RNvC1a6UNUSED: .quad 33
        .section __DATA,__llvm_prf_data
        l_other_record: .quad 5, 0
        l_record: .quad HASH, 0
        .subsections_via_symbols"#],
    relevant_edits: &[
        ("#7", "#8"),
        ("checkout/data", "checkout/date"),
        ("PAGE+4", "PAGE+8"),
        (".quad 32", ".quad 34"),
        ("1, 21", "1, 22"),
    ],
    irrelevant_edits: &[("nop", "nop\nnop"), ("\"before\"", "\"be\""), (".quad 33", ".quad 35")],
};

const COFF: Program = Program {
    target: WINDOWS,
    files: &[
        r#"
        .section .text,"xr",one_only,_RNvC1a9neighbour
        _RNvC1a9neighbour: nop
        .section .text,"xr",one_only,_RNvC1a1f
        _RNvC1a1f: leaq anon.0(%rip), %rcx
            movl $14, %edx
            movsd __real@4000000000000000(%rip), %xmm0
            movq __imp__RNvC1b6STATIC(%rip), %rax
            incq _RNvC1a6FIELDS+8(%rip)
        "?dtor$1@?0?_RNvC1a1f@4HA": retq
        .section .xdata,"dr",associative,_RNvC1a1f
            .byte 25, 21
        .section .rdata,"dr",one_only,anon.0
        anon.0: .ascii "/checkout/data"
        .section .rdata,"dr",discard,__real@4000000000000000
            .globl __real@4000000000000000
        __real@4000000000000000: .double 2.0
        .section .bss,"bw",one_only,_RNvC1a6FIELDS
        _RNvC1a6FIELDS: .zero 24
        .section .lprfd$M,"dw"
        __profd_other: .quad 5, 0
        __profd_f: .quad HASH, 0"#,
        r#"
        .section .rdata,"dr",one_only,_RNvC1b6STATIC
            .globl _RNvC1b6STATIC
        _RNvC1b6STATIC: .quad 31
        .section .rdata,"dr",one_only,_RNvC1b6UNUSED
        _RNvC1b6UNUSED: .quad 33
        .data
            .globl __imp__RNvC1b6STATIC
        __imp__RNvC1b6STATIC: .quad _RNvC1b6STATIC
            .globl __imp__RNvC1b6UNUSED
        __imp__RNvC1b6UNUSED: .quad _RNvC1b6UNUSED"#,
    ],
    relevant_edits: &[
        ("checkout/data", "checkout/date"),
        ("2.0", "2.5"),
        (".quad 31", ".quad 32"),
        ("FIELDS+8", "FIELDS+16"),
        (".zero 24", ".zero 32"),
        ("25, 21", "25, 22"),
        ("retq", "nop"),
    ],
    irrelevant_edits: &[("nop", "nop\nnop"), (".quad 33", ".quad 35")],
};

impl Program {
    fn objects(&self, edits: &[(&str, &str)]) -> Vec<Vec<u8>> {
        let hash = crate::llvm::hash(b"_RNvC1a1f").to_string();
        let edited = self.files.iter().map(|file| {
            let file = file.replace("HASH", &hash);
            edits.iter().fold(file, |file, (old, new)| file.replace(old, new))
        });
        edited.map(|file| assembled(self.target, &file)).collect()
    }

    /// The digests of `a::f`, and of what counts for every test.
    fn prints(&self, edits: &[(&str, &str)], checkout: &str) -> (u64, u64) {
        let mut unit = Unit::default();
        unit.add_objects(
            self.objects(edits).iter().map(Vec::as_slice),
            &PathPrefixes::new(&[checkout]),
        );
        assert_eq!(unit.opaque, 0, "{} was not taken apart", self.target);
        let prints = Graph::new(&[unit]).prints();
        (prints.functions[&crate::model::digest("a::f")].digest, prints.startup.digest)
    }
}

#[test]
fn a_print_follows_what_its_function_can_reach_and_nothing_else() {
    for program in [MACH_O, COFF] {
        let (function, startup) = program.prints(&[], "/checkout");
        for &edit in program.relevant_edits {
            let (edited, same) = program.prints(&[edit], "/checkout");
            assert!(edited != function && same == startup, "{}: {edit:?}", program.target);
        }
        for &edit in program.irrelevant_edits {
            let edited = program.prints(&[edit], "/checkout");
            assert_eq!(edited, (function, startup), "{}: {edit:?}", program.target);
        }
        let moved = [("/checkout", "/a/longer/path"), ("#14", "#19"), ("$14", "$19")];
        assert_eq!(program.prints(&moved, "/a/longer/path"), (function, startup));
    }
}

#[test]
fn a_constructor_counts_for_every_test() {
    let lists = [
        (MACH_O, ".data", ".section __DATA,__mod_init_func,mod_init_funcs"),
        (COFF, ".section .lprfd", ".section .CRT$XCU,\"dr\""),
    ];
    for (program, place, section) in lists {
        let underscore = if program.target == APPLE { "_" } else { "" };
        let registered = format!("{section}\n.quad {underscore}_RNvC1a9neighbour\n{place}");
        let (_, startup) = program.prints(&[(place, &registered)], "");
        let (_, edited) = program.prints(&[(place, &registered), ("nop", "nop\nnop")], "");
        assert_ne!(edited, startup, "{}", program.target);
    }
}

/// The digest of what counts for every test, in a program with one ELF object.
fn startup_of(object: &[u8]) -> u64 {
    let mut unit = Unit::default();
    unit.add_objects([object], &PathPrefixes::default());
    Graph::new(&[unit]).prints().startup.digest
}

#[test]
fn what_the_runtime_of_c_or_cxx_finds_by_itself_counts_for_every_test() {
    let file = r#"
        .section .text.f,"ax",@progbits
        .type f,@function
        f: ret
        .section .init_array.101,"aw"
            .quad f
        .section .gcc_except_table,"a",@progbits
            .byte 255, 21
        .section .gcc_except_table.f,"a",@progbits
            .quad typeinfo_of_int"#;
    let before = startup_of(&assembled(LINUX, file));
    for (old, new) in [
        (".init_array.101", ".init_array.102"),
        (".init_array.101", ".fini_array.101"),
        ("255, 21", "255, 22"),
        ("of_int", "of_long"),
    ] {
        assert_ne!(startup_of(&assembled(LINUX, &file.replace(old, new))), before, "{new}");
    }
}

#[test]
fn elf_with_relocations_of_another_kind_counts_as_a_whole() {
    use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
    use object::{LittleEndian as LE, elf};

    let object = assembled(LINUX, "f: call g");
    let file = ElfFile64::<LE>::parse(&object[..]).unwrap();
    let mut sections = file.elf_section_table().iter();
    let position = sections.position(|section| section.sh_type(LE) == elf::SHT_RELA).unwrap();
    // A section's header has 64 bytes, and its type follows the four of its name.
    let type_at = file.elf_header().e_shoff(LE) as usize + 64 * position + 4;
    // `SHT_RELA`, `SHT_REL` and `SHT_CREL`.
    for (kind, is_read) in [(4_u32, true), (9, false), (0x4000_0014, false)] {
        let mut changed = object.clone();
        changed[type_at..type_at + 4].copy_from_slice(&kind.to_le_bytes());
        let mut unit = Unit::default();
        unit.add_objects([&changed[..]], &PathPrefixes::default());
        assert_eq!(unit.has_unread_code, !is_read, "{kind}");
    }
}

#[test]
fn mach_o_that_the_linker_cannot_split_counts_as_a_whole() {
    let mut object = MACH_O.objects(&[]).remove(0);
    // The header's flags, of which rustc sets only `MH_SUBSECTIONS_VIA_SYMBOLS`.
    object[24..28].fill(0);
    let mut unit = Unit::default();
    unit.add_objects([&object[..]], &PathPrefixes::default());
    assert!(unit.opaque != 0 && unit.nodes.is_empty());
}

#[test]
fn an_extreme_number_anywhere_in_mach_o_or_coff_leaves_no_edge_dangling() {
    let roots = PathPrefixes::new(&["/checkout"]);
    for program in [MACH_O, COFF] {
        let whole = program.objects(&[]).remove(0);
        for at in 0..whole.len() - 4 {
            for extreme in [i32::MAX, i32::MIN, -1, 0, 1] {
                let mut damaged = whole.clone();
                damaged[at..at + 4].copy_from_slice(&extreme.to_le_bytes());
                let mut unit = Unit::default();
                unit.add_objects([&damaged[..]], &roots);
                let is_dangling = |edge: &Edge| matches!(*edge, Edge::Node(to) if to as usize >= unit.nodes.len());
                assert!(!unit.edges.iter().any(is_dangling), "{extreme} at {at}");
            }
        }
    }
}
