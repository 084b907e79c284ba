//! Removes from code and constants what only says where the source is: the path of the checkout,
//! that path's length, and line numbers. Moving code or a checkout then changes no print.

use std::borrow::Cow;

use memchr::memmem;

/// The directories whose paths differ from one checkout to the next, the innermost first.
#[derive(Default)]
pub struct PathPrefixes(Vec<memmem::Finder<'static>>);

/// What a relocation of a constant points at.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub offset: usize,
    pub is_to_code: bool,
    /// The bytes that it points at, if they are plain data.
    pub bytes: Option<&'a [u8]>,
}

impl PathPrefixes {
    pub fn new(directories: &[impl AsRef<str>]) -> Self {
        let finder = |path: &str| memmem::Finder::new(path.as_bytes()).into_owned();
        let paths = directories.iter().map(AsRef::as_ref).filter(|path| path.len() > 1);
        Self(paths.map(finder).collect())
    }

    /// Replaces each root in `bytes` with `$0`, `$1` and so on, so that the result is the same in
    /// any checkout. The result is borrowed if no root occurs.
    pub fn strip<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        for (number, root) in (b'0'..).zip(&self.0) {
            let mut stripped = Vec::new();
            let mut copied_to = 0;
            for start in root.find_iter(&bytes) {
                stripped.extend_from_slice(&bytes[copied_to..start]);
                stripped.extend([b'$', number]);
                copied_to = start + root.needle().len();
            }
            if copied_to > 0 {
                stripped.extend_from_slice(&bytes[copied_to..]);
                bytes = Cow::Owned(stripped);
            }
        }
        bytes
    }
}

/// Replaces the length of a string, if that length depends on the checkout.
const ANY_LENGTH: [u8; 4] = *b"\xfe$\xfeL";

/// How many bytes of code can be between a string's address and its length. Unoptimized code saves a
/// few registers there, and loads the address of a function.
const REACH: usize = 64;

/// Blanks the `length` of a string that follows its pointer in a constant.
pub fn blank_length_in_data(bytes: &mut [u8], pointer: usize, length: usize) {
    let field = bytes.get_mut(pointer..).and_then(|rest| rest.get_mut(8..12));
    if let Some(field) = field.filter(|field| **field == (length as u32).to_le_bytes()) {
        field.copy_from_slice(&ANY_LENGTH);
    }
}

/// Blanks the `length` of a string in x86-64 code that takes its address at `pointer`.
///
/// Other bytes can have the same value by chance, and blanking those would make the print depend on
/// the length after all. So we blank only the first match after the address, or else the last one
/// before it. `relocations` are where the linker fills in addresses, which are zeros until then.
pub fn blank_length_in_x86_64(
    code: &mut [u8],
    pointer: usize,
    length: usize,
    relocations: &[usize],
) {
    let is_length = |&at: &usize| {
        // `[rsp + disp32]`, in the encoding of Intel's manual, volume 2, section 2.1.5.
        let is_stack_offset = matches!(code[..at], [.., mode, 0x24] if mode & 0xc7 == 0x84);
        code[at..].starts_with(&(length as u32).to_le_bytes())
            && !is_stack_offset
            && relocations.iter().all(|&address| at.abs_diff(address) >= 4)
    };
    let pointer = pointer.min(code.len());
    let after = pointer..code.len().min(pointer + REACH);
    let before = (pointer.saturating_sub(REACH)..pointer).rev();
    if let Some(at) = after.chain(before).find(is_length) {
        code[at..at + 4].copy_from_slice(&ANY_LENGTH);
    }
}

/// Like [`blank_length_in_x86_64`], for AArch64. There a `movz` loads the length, and two
/// instructions take the address.
/// <https://developer.arm.com/documentation/ddi0602/latest/Base-Instructions/MOVZ--Move-wide-with-zero->
pub fn blank_length_in_aarch64(code: &mut [u8], pointer: usize, length: usize) {
    /// The bits of a `movz` that say which register it loads, and whether as 32 or as 64 bits.
    const REGISTER: u32 = 0x8000_001f;
    let Ok(length) = u16::try_from(length) else { return };
    let movz = |value: u16| 0x5280_0000 | u32::from(value) << 5;
    let blanked = movz(u16::from_le_bytes([ANY_LENGTH[0], ANY_LENGTH[1]]));
    let instructions = code.as_chunks_mut::<4>().0;
    let pointer = instructions.len().min(pointer / 4);
    let after = pointer..instructions.len().min(pointer + REACH / 4);
    let before = (pointer.saturating_sub(REACH / 4)..pointer).rev();
    // Each half of the address has a relocation, so we come here twice. The second search must stop
    // at the length that the first has blanked, or it could blank another instruction.
    let is_length = |&at: &usize| {
        let without_register = u32::from_le_bytes(instructions[at]) & !REGISTER;
        without_register == movz(length) || without_register == blanked
    };
    if let Some(at) = after.chain(before).find(is_length) {
        let register = u32::from_le_bytes(instructions[at]) & REGISTER;
        instructions[at] = (blanked | register).to_le_bytes();
    }
}

/// If `bytes` are a template of `format_args!`, returns its pieces in a form that is the same in any
/// checkout.
///
/// Since Rust 1.93, each piece of text in a template is preceded by its length, and the code does not
/// pass the length of the whole.
/// <https://github.com/rust-lang/rust/blob/1.95.0/library/core/src/fmt/mod.rs>, at `struct Arguments`.
pub fn stripped_template(mut bytes: &[u8], roots: &PathPrefixes) -> Option<Vec<u8>> {
    let mut stripped = Vec::new();
    let mut has_placeholder = false;
    loop {
        let head = *bytes.split_off_first()?;
        let length = match head {
            0 => {
                // In Mach-O, zeros can follow any string as padding. A path of 48 bytes would then
                // look like a template, as its `/` is 47. So a template must have a placeholder.
                let is_whole = has_placeholder && bytes.iter().all(|&byte| byte == 0);
                return is_whole.then_some(stripped);
            }
            1..0x80 => usize::from(head),
            0x80 => usize::from(u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?)),
            // A placeholder. Its low bits say whether flags, width, precision and position follow.
            0xc0.. => {
                let mut size = 0;
                for (bit, field_size) in [(0b1, 4), (0b10, 2), (0b100, 2), (0b1000, 2)] {
                    if head & bit != 0 {
                        size += field_size;
                    }
                }
                has_placeholder = true;
                stripped.push(head);
                stripped.extend(bytes.split_off(..size)?);
                continue;
            }
            _ => return None,
        };
        let text = roots.strip(bytes.split_off(..length)?);
        stripped.push(0x80);
        stripped.extend((text.len() as u32).to_le_bytes());
        stripped.extend(&*text);
    }
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn is_source_path(bytes: &[u8]) -> bool {
    bytes.strip_suffix(b"\0").unwrap_or(bytes).ends_with(b".rs")
}

/// Whether this is a panic's `Location`: a path, its length, a line and a column. Since Rust 1.89
/// a NUL follows the path, which distinguishes it from any constant of the user's.
/// <https://github.com/rust-lang/rust/blob/1.95.0/library/core/src/panic/location.rs>
pub fn is_location(bytes: &[u8], pointers: &[Pointer<'_>], has_nul: bool) -> bool {
    let [Pointer { offset: 0, bytes: Some(path), .. }] = pointers else { return false };
    if bytes.len() != 24 || !is_source_path(path) {
        return false;
    }
    let path_length = if has_nul { path.len() - 1 } else { path.len() };
    let is_line_and_column = |both: u64| both as u32 > 0 && both >> 32 > 0;
    word(bytes, 8) == Some(path_length as u64) && word(bytes, 16).is_some_and(is_line_and_column)
}

/// If this is the test harness's entry for a test, blanks its lines and columns and returns true.
/// The compiler may reorder the fields, so we recognize them by their values. See `TestDescAndFn`
/// in
/// <https://github.com/rust-lang/rust/blob/1.95.0/library/test/src/types.rs>.
pub fn blank_test_entry(bytes: &mut [u8], pointers: &[Pointer<'_>]) -> bool {
    let has_path = pointers.iter().any(|pointer| pointer.bytes.is_some_and(is_source_path));
    let functions = pointers.iter().filter(|pointer| pointer.is_to_code).count();
    if !has_path || functions != 1 || !(128..=160).contains(&bytes.len()) {
        return false;
    }
    let is_span = |&at: &usize| {
        let number =
            |field: usize| word(bytes, at + 8 * field).filter(|n| (1..1 << 24).contains(n));
        let [Some(first_line), Some(_), Some(last_line), Some(_)] = [0, 1, 2, 3].map(number) else {
            return false;
        };
        first_line <= last_line
    };
    let spans: Vec<_> = (0..bytes.len()).step_by(8).filter(is_span).collect();
    for &at in &spans {
        bytes[at..at + 32].fill(0);
    }
    !spans.is_empty()
}

/// Whether this is the static in which a macro of the `tracing` crate describes its own place.
/// Nearly every function of some programs has one, so an added line would change them all.
pub fn is_tracing_site(name: &str) -> bool {
    name.ends_with("CALLSITE::META")
}

/// Blanks each `Some(u32)` in the static of a `tracing` macro. The only one is its line number.
pub fn blank_tracing_line(bytes: &mut [u8]) {
    for field in bytes.as_chunks_mut::<8>().0 {
        if field[..4] == 1u32.to_le_bytes() {
            field[4..].fill(0);
        }
    }
}

/// Whether this is the name that `tracing` gives an event: `event src/lib.rs:12`.
pub fn is_tracing_name(bytes: &[u8]) -> bool {
    let Some(before_line) = bytes.iter().rposition(|byte| !byte.is_ascii_digit()) else {
        return false;
    };
    bytes.starts_with(b"event ") && bytes[..=before_line].ends_with(b".rs:")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_root_is_stripped_first() {
        let roots = PathPrefixes::new(&["/w/target/build", "/w", ""]);
        assert_eq!(*roots.strip(b"/w/a:/w/target/build/b:/v"), *b"$1/a:$0/b:/v");
    }

    #[test]
    fn a_users_pair_of_path_and_number_is_no_location() {
        let constant = |length: u64, rest: u64| [0, length, rest].map(u64::to_le_bytes).concat();
        let to = |path| [Pointer { offset: 0, is_to_code: false, bytes: Some(path) }];
        let place = 5 << 32 | 12;
        assert!(is_location(&constant(4, place), &to(b"a.rs\0"), true));
        assert!(is_location(&constant(4, place), &to(b"a.rs"), false));
        assert!(!is_location(&constant(4, place), &to(b"a.rs"), true));
        assert!(!is_location(&constant(4, 12), &to(b"a.rs"), false));
    }
}
