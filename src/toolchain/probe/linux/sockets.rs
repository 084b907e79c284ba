//! A part of the recorder: which addresses the program's sockets have, and which they reach out to.
//!
//! A socket's own address is noted even under the kernel's watcher. The watcher stops a call before the
//! socket has got its port, and in a container it lacks the rights to ask for the port later.

use core::ffi::c_int;
use core::ptr::addr_of_mut;

use super::files::{can_stand_in, with_errno};
use super::kernel::{self, unstopped, IS_ALONE};
use super::{journal, layout};

const GETSOCKNAME: usize = 51;
const GETSOCKOPT: usize = 55;
const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
/// The size of a `sockaddr_storage`.
const LONGEST: u32 = 128;

type Address = *const u8;

/// The start of a `msghdr`.
#[repr(C)]
pub struct Message(Address, u32);

extern "C" {
    fn __real_getsockname(socket: c_int, into: *mut u8, size: *mut u32) -> c_int;
    fn __real_bind(socket: c_int, address: Address, size: u32) -> c_int;
    fn __real_connect(socket: c_int, address: Address, size: u32) -> c_int;
    fn __real_sendto(socket: c_int, data: usize, length: usize, flags: c_int, to: Address, size: u32) -> isize;
    fn __real_sendmsg(socket: c_int, message: *const Message, flags: c_int) -> isize;
}

unsafe fn family(address: Address, size: u32) -> Option<u16> {
    (!address.is_null() && size >= 2).then(|| address.cast::<u16>().read_unaligned())
}

/// If there is no kernel's watcher, reports the address of a call that is about to be made.
unsafe fn announce(kind: u8, address: Address, size: u32) {
    let Some(family) = family(address, size).filter(|_| IS_ALONE) else { return };
    journal::add_or_lose(kind, 0, address, size.min(LONGEST) as usize);
    if family == AF_UNIX {
        // The observer must see what is at the path now.
        kernel::wait_for_observer();
    }
}

unsafe fn note_own_address(socket: c_int) {
    let mut address = [0u8; LONGEST as usize];
    let mut size = LONGEST;
    let arguments = [socket as usize, addr_of_mut!(address) as usize, addr_of_mut!(size) as usize, 0, 0];
    if journal::has_room() && unstopped(GETSOCKNAME, arguments) == 0 {
        journal::add(layout::HAS_ADDRESS, 0, address.as_ptr(), size.min(LONGEST) as usize);
    }
}

/// A datagram socket gets a port when it first sends or connects. Replies go to that port, even if the
/// program never asks which it is, so it must count as one of the test's own.
unsafe fn note_address_for_replies(socket: c_int, peer: Address, size: u32) {
    const SOL_SOCKET: usize = 1;
    const SO_TYPE: usize = 3;
    const SOCK_DGRAM: c_int = 2;
    if !journal::has_room() || !matches!(family(peer, size), Some(AF_INET | AF_INET6)) {
        return;
    }
    let mut kind: c_int = 0;
    let mut length = 4u32;
    let into = addr_of_mut!(kind) as usize;
    unstopped(GETSOCKOPT, [socket as usize, SOL_SOCKET, SO_TYPE, into, addr_of_mut!(length) as usize]);
    if kind == SOCK_DGRAM {
        note_own_address(socket);
    }
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_getsockname(socket: c_int, into: *mut u8, size: *mut u32) -> c_int {
    if !can_stand_in(__real_getsockname as *const ()) || size.is_null() {
        return __real_getsockname(socket, into, size);
    }
    let room = *size;
    let result = unstopped(GETSOCKNAME, [socket as usize, into as usize, size as usize, 0, 0]);
    if result == 0 {
        journal::add(layout::HAS_ADDRESS, 0, into, room.min(*size) as usize);
    }
    with_errno(result) as c_int
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_bind(socket: c_int, address: Address, size: u32) -> c_int {
    let has_port = matches!(family(address, size), Some(AF_INET | AF_INET6));
    if !has_port {
        announce(layout::BINDS, address, size);
    }
    let result = __real_bind(socket, address, size);
    if has_port && result == 0 {
        note_own_address(socket);
    }
    result
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_connect(socket: c_int, address: Address, size: u32) -> c_int {
    announce(layout::CONTACTS, address, size);
    let result = __real_connect(socket, address, size);
    note_address_for_replies(socket, address, size);
    result
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_sendto(
    socket: c_int,
    data: usize,
    length: usize,
    flags: c_int,
    to: Address,
    size: u32,
) -> isize {
    announce(layout::CONTACTS, to, size);
    let result = __real_sendto(socket, data, length, flags, to, size);
    note_address_for_replies(socket, to, size);
    result
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_sendmsg(socket: c_int, message: *const Message, flags: c_int) -> isize {
    if message.is_null() {
        return __real_sendmsg(socket, message, flags);
    }
    let Message(to, size) = *message;
    announce(layout::CONTACTS, to, size);
    let result = __real_sendmsg(socket, message, flags);
    note_address_for_replies(socket, to, size);
    result
}
