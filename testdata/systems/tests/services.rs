//! These run every time. bench/systems.py starts their server.

use std::fs;
use std::net::TcpStream;

#[test]
fn uses_service() {
    let port: u16 = fs::read_to_string("data/port.txt").unwrap().parse().unwrap();
    TcpStream::connect(("127.0.0.1", port)).unwrap();
}

/// Microsoft's `ws2_32.lib` has a program import `connect` by its number, and MinGW's by its name.
#[test]
fn uses_service_by_number() {
    #[cfg(windows)]
    {
        #[link(name = "ws2_32", kind = "raw-dylib")]
        extern "system" {
            #[link_ordinal(4)]
            fn connect(socket: usize, address: *const [u8; 16], size: i32) -> i32;
        }
        let port: u16 = fs::read_to_string("data/port.txt").unwrap().parse().unwrap();
        let [high, low] = port.to_be_bytes();
        unsafe { connect(0, &[2, 0, high, low, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], 16) };
    }
    #[cfg(not(windows))]
    uses_service();
}
