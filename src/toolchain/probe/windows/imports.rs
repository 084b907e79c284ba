//! A part of the recorder: standing in for functions of Windows.
//!
//! MSVC's linker has no `--wrap`. But a program calls each function of a DLL through a table that the
//! loader fills, so we put our own functions there.
//! <https://learn.microsoft.com/en-us/windows/win32/debug/pe-format#the-idata-section>

use core::ffi::{c_char, c_int};
use core::ptr::addr_of;

use super::{journal, layout, paths};

extern "C" {
    static __ImageBase: u8;
    fn strcmp(a: *const c_char, b: *const c_char) -> c_int;
}

extern "system" {
    fn GetModuleHandleA(name: *const c_char) -> usize;
    fn GetProcAddress(library: usize, name: *const c_char) -> usize;
    fn VirtualProtect(address: *mut usize, size: usize, new: u32, old: *mut u32) -> c_int;
    pub fn GetLastError() -> u32;
    pub fn SetLastError(error: u32);
}

/// `GetProcAddress` is among the functions that are replaced, and must not note our own calls.
pub static mut IS_REPLACING: bool = false;

pub struct StandIn {
    /// The function's name, with a zero at its end.
    pub name: &'static str,
    pub ours: *const (),
    /// Where to store the address of the real function, which the loader has found.
    pub real: *mut usize,
}

/// For each function, defines `$wrapper`. That does `$before`, calls the real one, and does `$after` with
/// its result. `stand_ins` lists them all.
macro_rules! stand_in {
    ($($wrapper:ident, $real:ident($($name:ident: $type:ty),*) -> $result:ty,
       $before:expr $(, |$outcome:ident| $after:expr)?;)*) => {
        $(
            static mut $real: usize = 0;

            #[no_mangle]
            pub unsafe extern "system" fn $wrapper($($name: $type),*) -> $result {
                super::imports::keeping_error(|| $before);
                let real: unsafe extern "system" fn($($type),*) -> $result = core::mem::transmute($real);
                let result = real($($name),*);
                $(
                    let $outcome = result;
                    super::imports::keeping_error(|| $after);
                )?
                result
            }
        )*

        pub unsafe fn stand_ins() -> impl AsRef<[super::imports::StandIn]> {
            [$(super::imports::StandIn {
                name: concat!(stringify!($real), "\0"),
                ours: $wrapper as *const (),
                real: core::ptr::addr_of_mut!($real),
            }),*]
        }
    };
}

/// Runs `note`, and restores the last error. Callers read that even after some calls that succeed.
pub unsafe fn keeping_error(note: impl FnOnce()) {
    let error = GetLastError();
    note();
    SetLastError(error);
}

/// An entry of the import directory. Its addresses count from the program's first byte.
#[repr(C)]
struct Library {
    names: u32,
    _unused: [u32; 2],
    file_name: u32,
    addresses: u32,
}

unsafe fn at<T>(address: u32) -> *mut T {
    addr_of!(__ImageBase).wrapping_add(address as usize) as *mut T
}

/// The address of one of the program's data directories, or 0.
unsafe fn directory(number: u32) -> u32 {
    /// Where the offset of the PE signature is, and how far the directories are behind that.
    const SIGNATURE: u32 = 0x3c;
    const DIRECTORIES: u32 = 24 + 112;
    *at(*at::<u32>(SIGNATURE) + DIRECTORIES + 8 * number)
}

/// Puts the stand-ins into the import table. Also notes each DLL that the program imports from.
pub unsafe fn replace(stand_ins: &[StandIn]) {
    const IMPORTS: u32 = 1;
    const DELAYED_IMPORTS: u32 = 13;
    if directory(DELAYED_IMPORTS) != 0 {
        journal::lose_call();
    }
    let mut library = at::<Library>(directory(IMPORTS));
    while (*library).file_name != 0 {
        let module = GetModuleHandleA(at((*library).file_name));
        paths::with_module(module, |file| super::polled::note(layout::LOADS, file));
        replace_from(&*library, module, stand_ins);
        library = library.add(1);
    }
}

unsafe fn replace_from(library: &Library, module: usize, stand_ins: &[StandIn]) {
    /// Microsoft's `ws2_32.lib` imports most functions by their numbers.
    const BY_NUMBER: usize = 1 << 63;
    /// A name follows a hint of two bytes.
    const HINT: u32 = 2;
    if library.names == 0 {
        return journal::lose_call();
    }
    let mut name = at::<usize>(library.names);
    let mut address = at::<usize>(library.addresses);
    while *name != 0 {
        let is_it = |stand_in: &&StandIn| match *name & BY_NUMBER {
            0 => strcmp(at(*name as u32 + HINT), stand_in.name.as_ptr().cast()) == 0,
            _ => real_address(module, stand_in.name) == *address,
        };
        if let Some(stand_in) = stand_ins.iter().find(is_it) {
            *stand_in.real = *address;
            overwrite(address, stand_in.ours as usize);
        }
        name = name.add(1);
        address = address.add(1);
    }
}

unsafe fn real_address(module: usize, name: &str) -> usize {
    IS_REPLACING = true;
    let address = GetProcAddress(module, name.as_ptr().cast());
    IS_REPLACING = false;
    address
}

unsafe fn overwrite(slot: *mut usize, address: usize) {
    const READ_AND_WRITE: u32 = 4;
    let mut rights = 0;
    if VirtualProtect(slot, 8, READ_AND_WRITE, &mut rights) == 0 {
        return journal::lose_call();
    }
    slot.write_volatile(address);
    VirtualProtect(slot, 8, rights, &mut rights);
}
