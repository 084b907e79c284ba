//! Which addresses a stopped call gives to a socket, and which it reaches out to.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::listener::{Stop, read_memory};
use super::process;
use crate::platform::call::{Address, Call};

pub fn decode(stop: &Stop, tell: &mut dyn FnMut(Call)) -> io::Result<()> {
    let args = stop.data.args;
    let socket = (stop.pid, args[0] as i32);
    let call = match libc::c_long::from(stop.data.nr) {
        libc::SYS_bind => {
            let address = read(stop, args[1], args[2] as u32)?;
            address.map(|address| {
                if is_tcp(socket) { Call::Binds { socket, address } } else { Call::Serves(address) }
            })
        }
        libc::SYS_listen => Some(Call::Listens { socket }),
        libc::SYS_getsockname => own_address(stop).map(Call::Serves),
        libc::SYS_connect => read(stop, args[1], args[2] as u32)?.map(Call::Contacts),
        libc::SYS_sendto => read(stop, args[4], args[5] as u32)?.map(Call::Contacts),
        libc::SYS_sendmmsg => {
            // The kernel sends at most `UIO_MAXIOV` messages in one call.
            // <https://man7.org/linux/man-pages/man2/sendmmsg.2.html>
            let count = (args[2] as u32).min(libc::UIO_MAXIOV as u32);
            for position in 0..u64::from(count) {
                let header = args[1].wrapping_add(position * size_of::<libc::mmsghdr>() as u64);
                if let Some(address) = recipient(stop, header)? {
                    tell(Call::Contacts(address));
                }
            }
            None
        }
        _ => recipient(stop, args[1])?.map(Call::Contacts),
    };
    if let Some(call) = call {
        tell(call);
    }
    Ok(())
}

/// Reads the address in a `msghdr`, which starts with a pointer to it and its length.
fn recipient(stop: &Stop, header: u64) -> io::Result<Option<Address>> {
    let mut pointer = [0; 8];
    let mut length = [0; 4];
    read_memory(stop.pid, header, &mut pointer)?;
    read_memory(stop.pid, header.wrapping_add(8), &mut length)?;
    read(stop, u64::from_ne_bytes(pointer), u32::from_ne_bytes(length))
}

/// Whether the call could wait for its peer. One that sends a datagram hardly ever does.
pub fn can_block(stop: &Stop) -> bool {
    let [descriptor, _, flags, ..] = stop.data.args;
    let may_wait = match libc::c_long::from(stop.data.nr) {
        libc::SYS_connect => true,
        libc::SYS_sendmsg => flags as i32 & libc::MSG_DONTWAIT == 0,
        _ => false,
    };
    may_wait && process::is_blocking(stop.pid, descriptor as i32)
}

fn is_tcp((thread, descriptor): (u32, i32)) -> bool {
    let mut name = [0; 32];
    let socket = format!("/proc/{thread}/fd/{descriptor}");
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut name).is_ok()
        && name.starts_with(b"TCP")
}

fn read(stop: &Stop, pointer: u64, length: u32) -> io::Result<Option<Address>> {
    if pointer == 0 {
        return Ok(None);
    }
    let mut bytes = vec![0; size_of::<libc::sockaddr_storage>().min(length as usize)];
    read_memory(stop.pid, pointer, &mut bytes)?;
    address(stop.pid, &bytes)
}

/// Parses a `sockaddr` that a stopped `thread` has given.
pub fn address(thread: u32, bytes: &[u8]) -> io::Result<Option<Address>> {
    let Some((family, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    Ok(match i32::from(u16::from_ne_bytes(*family)) {
        // The kernel itself answers these.
        libc::AF_UNSPEC | libc::AF_NETLINK | libc::AF_ALG => None,
        libc::AF_UNIX if rest.first().is_some_and(|&first| first != 0) => {
            let path = rest.iter().copied().take_while(|&byte| byte != 0).collect();
            Some(Address::Path(process::absolute(thread, libc::AT_FDCWD, path)?))
        }
        _ => Some(internet_address(bytes).unwrap_or_else(|| Address::Other(bytes.to_vec()))),
    })
}

/// Parses a `sockaddr_in` or a `sockaddr_in6`.
pub fn internet_address(bytes: &[u8]) -> Option<Address> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let host = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Ipv4Addr::from(*rest.first_chunk::<4>()?).into(),
        libc::AF_INET6 => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(Address::Internet(SocketAddr::new(host, u16::from_be_bytes(*port))))
}

/// The address of the socket in a stopped `getsockname`. A program that binds port 0 makes this call to learn
/// its port, so we ask at the same moment. If we lack the rights, the server counts as someone else's.
/// <https://man7.org/linux/man-pages/man2/pidfd_getfd.2.html>
fn own_address(stop: &Stop) -> Option<Address> {
    let process = Pid::from_raw(process::status_field(stop.pid, "Tgid:")?)?;
    let process = pidfd_open(process, PidfdFlags::empty()).ok()?;
    let socket = pidfd_getfd(process, stop.data.args[0] as i32, PidfdGetfdFlags::empty()).ok()?;
    let address = SocketAddr::try_from(rustix::net::getsockname(socket).ok()?).ok()?;
    Some(Address::Internet(SocketAddr::new(address.ip().to_canonical(), address.port())))
}
