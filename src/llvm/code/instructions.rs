//! Finds the instructions that call the kernel.
//!
//! On x86-64 the two bytes of such an instruction often occur by chance, for example in the
//! distance of a jump. So we must know where each instruction starts. The lengths follow the opcode
//! maps in appendix A of volume 2 of Intel's Software Developer's Manual.

/// `syscall`, `sysenter` and `int 0x80`.
const SYSTEM_CALLS: [[u8; 2]; 3] = [[0x0f, 0x05], [0x0f, 0x34], [0xcd, 0x80]];

/// Whether x86-64 code calls the kernel. `code` must start with an instruction. After an
/// instruction that we cannot decode, any occurrence of the bytes counts as a call.
pub fn has_system_call(code: &[u8]) -> bool {
    let places = SYSTEM_CALLS.iter().filter_map(|bytes| memchr::memmem::rfind(code, bytes));
    let Some(last) = places.max() else { return false };
    let mut at = 0;
    while at <= last {
        let rest = &code[at..];
        let opcode = &rest[prefixes(rest).len()..];
        if SYSTEM_CALLS.iter().any(|bytes| opcode.starts_with(bytes)) {
            return true;
        }
        let Some(length) = length(rest) else { return true };
        at += length;
    }
    false
}

/// Whether AArch64 code calls the kernel, by `svc` with any number.
pub fn has_supervisor_call(code: &[u8]) -> bool {
    let is_svc = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) & 0xffe0_001f == 0xd400_0001;
    code.as_chunks().0.iter().any(is_svc)
}

/// The legacy and REX prefixes at the start of `code`.
fn prefixes(code: &[u8]) -> &[u8] {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    &code[..code.iter().take_while(is_prefix).count()]
}

/// What follows an opcode.
enum Operands {
    /// A constant of so many bytes.
    Constant(usize),
    /// A ModR/M byte with the address that it describes, and then such a constant.
    Address(usize),
}

use Operands::{Address, Constant};

/// The length of the first instruction in `code`, or `None` if it is not valid.
fn length(code: &[u8]) -> Option<usize> {
    let prefixes = prefixes(code);
    let (operands, rest) = match &code[prefixes.len()..] {
        [0x0f, 0x38, opcode, rest @ ..] => (in_map(2, *opcode)?, rest),
        [0x0f, 0x3a, opcode, rest @ ..] => (in_map(3, *opcode)?, rest),
        [0x0f, opcode, rest @ ..] => (in_map(1, *opcode)?, rest),
        // VEX and EVEX.
        [0xc5, _, opcode, rest @ ..] => (in_map(1, *opcode)?, rest),
        [0xc4, map, _, opcode, rest @ ..] => (in_map(map & 0x1f, *opcode)?, rest),
        [0x62, map, _, _, 0x78..=0x7b, rest @ ..] if map & 7 == 1 => (Address(0), rest),
        [0x62, map, _, _, opcode, rest @ ..] => (in_map(map & 7, *opcode)?, rest),
        [opcode, rest @ ..] => (of_one_byte(*opcode, prefixes, rest)?, rest),
        [] => return None,
    };
    let operands = match operands {
        Constant(bytes) => bytes,
        Address(bytes) => address_length(rest)? + bytes,
    };
    (operands <= rest.len()).then(|| code.len() - rest.len() + operands)
}

/// The operands of a one-byte opcode. `rest` is the code after the opcode.
fn of_one_byte(opcode: u8, prefixes: &[u8], rest: &[u8]) -> Option<Operands> {
    let is_wide = matches!(prefixes.last(), Some(0x48..=0x4f));
    let word = if prefixes.contains(&0x66) && !is_wide { 2 } else { 4 };
    // Several instructions share the opcodes 0xf6 and 0xf7, and bits 3 to 5 of the ModR/M byte tell
    // them apart. Only `test` has a constant.
    let is_test = rest.first().is_some_and(|modrm| (modrm >> 3) & 7 < 2);
    Some(match opcode {
        0x00..=0x3f => match opcode & 7 {
            0..=3 => Address(0),
            4 => Constant(1),
            5 => Constant(word),
            _ => return None,
        },
        0x60..=0x62 | 0x82 | 0x9a | 0xc4 | 0xc5 | 0xce | 0xd4..=0xd6 | 0xea => return None,
        0xf6 if is_test => Address(1),
        0xf7 if is_test => Address(word),
        0x63 | 0x84..=0x8f | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => Address(0),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => Address(1),
        0x69 | 0x81 | 0xc7 => Address(word),
        0x6a | 0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xe0..=0xe7 | 0xeb => Constant(1),
        0xc2 | 0xca => Constant(2),
        0xc8 => Constant(3),
        0xe8 | 0xe9 => Constant(4),
        0xa0..=0xa3 => Constant(if prefixes.contains(&0x67) { 4 } else { 8 }),
        0xb8..=0xbf if is_wide => Constant(8),
        0x68 | 0xa9 | 0xb8..=0xbf => Constant(word),
        _ => Constant(0),
    })
}

/// The operands of an opcode in one of the escaped maps: 1 is `0f`, 2 is `0f 38`, and 3 is `0f 3a`.
fn in_map(map: u8, opcode: u8) -> Option<Operands> {
    Some(match (map, opcode) {
        (1, 0x05..=0x09 | 0x0b | 0x0e | 0x30..=0x37 | 0x77) => Constant(0),
        (1, 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf) => Constant(0),
        (1, 0x80..=0x8f) => Constant(4),
        (1, 0x0f | 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => Address(1),
        (1 | 2 | 5 | 6, _) => Address(0),
        _ => return None,
    })
}

/// The length of the ModR/M byte at the start of `code`, with its SIB byte and its displacement.
fn address_length(code: &[u8]) -> Option<usize> {
    let mode = code.first()? >> 6;
    let has_sib = mode != 3 && code[0] & 7 == 4;
    let sib_length = if has_sib { 1 } else { 0 };
    // The base register is in the SIB byte if there is one, and otherwise in the ModR/M byte.
    let base = code.get(sib_length)? & 7;
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    Some(1 + sib_length + displacement)
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

    use super::*;

    #[test]
    fn the_bytes_count_only_as_an_instruction_or_after_one_that_is_not_known() {
        let jump = [0xe9, 0x0f, 0x05, 0, 0];
        let wide_constant = [0x48, 0xb8, 1, 2, 3, 4, 0xcd, 0x80, 7, 8];
        let on_stack = [0x48, 0x8b, 0x84, 0x24, 0x0f, 0x05, 0, 0];
        let harmless = [&jump[..], &wide_constant, &on_stack].concat();
        assert!(!has_system_call(&harmless));
        assert!(has_system_call(&[&harmless[..], &[0x0f, 0x05]].concat()));
        assert!(has_system_call(&[&[0x06], &harmless[..]].concat()));
    }

    /// This test binary has SQLite, zstd's assembly, and vector code up to AVX2.
    #[test]
    fn instructions_end_where_their_function_does_throughout_a_large_program() {
        if std::env::consts::ARCH != "x86_64" || std::env::consts::OS != "linux" {
            return;
        }
        let bytes = fs_err::read(std::env::current_exe().unwrap()).unwrap();
        let file = object::File::parse(&bytes[..]).unwrap();
        let text = file.section_by_name(".text").unwrap();
        let mut count = 0;
        for function in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let code = text.data_range(function.address(), function.size()).unwrap();
            let mut code = code.unwrap_or_default();
            while !code.is_empty() {
                let length = length(code).unwrap_or_else(|| panic!("{:?}", function.name()));
                code = &code[length..];
                count += 1;
            }
        }
        assert!(count > 100_000);
    }
}
