//! What a stopped system call is about to do.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::listener::{Stop, read_memory};
use crate::platform::{Call, Use};

/// Which argument is a directory's descriptor, if any is, and which the path from there.
type Operand = (Option<usize>, usize);

const AT: Operand = (Some(0), 1);
const SECOND_AT: Operand = (Some(2), 3);

/// The calls in which [`decode`] can find a [`Use::Read`] or a [`Use::Update`].
pub const READING: &[libc::c_long] = &[
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_linkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
];

pub fn decode(stop: &Stop, tell: &mut dyn FnMut(Call)) {
    let (number, args) = (libc::c_long::from(stop.data.nr), stop.data.args);
    let mut uses = |list: &[(Operand, Use)]| {
        for &(operand, how) in list {
            match path(stop, operand) {
                Ok(path) => {
                    if how == Use::Start && gains_rights(&path) {
                        tell(Call::Disturbed);
                    }
                    tell(Call::Names { thread: stop.pid, path, how });
                }
                // The call itself is going to fail, or its caller has gone.
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => {}
                Err(_) => tell(Call::Hidden("they start a process that may not be looked into")),
            }
        }
    };
    let is_native = matches!(stop.data.arch, 0xc000_003e | 0xc000_00b7);
    match number {
        _ if !is_native => tell(Call::Hidden("they start a program of another architecture")),
        libc::SYS_openat => uses(&[(AT, opening(args[2]))]),
        libc::SYS_openat2 => {
            let mut flags = [0; 8];
            let _ = read_memory(stop.pid, args[2], &mut flags);
            uses(&[(AT, opening(u64::from_ne_bytes(flags)))]);
        }
        libc::SYS_newfstatat | libc::SYS_statx | libc::SYS_readlinkat => uses(&[(AT, Use::Look)]),
        libc::SYS_faccessat | libc::SYS_faccessat2 => uses(&[(AT, Use::Look)]),
        libc::SYS_chdir => uses(&[((None, 0), Use::Look)]),
        libc::SYS_execve => uses(&[((None, 0), Use::Start)]),
        libc::SYS_execveat => uses(&[(AT, Use::Start)]),
        libc::SYS_mkdirat => uses(&[(AT, Use::Create)]),
        libc::SYS_unlinkat => uses(&[(AT, Use::Remove)]),
        libc::SYS_symlinkat => uses(&[((Some(1), 2), Use::Create)]),
        libc::SYS_linkat => uses(&[(AT, Use::Read), (SECOND_AT, Use::Create)]),
        libc::SYS_renameat2 | RENAMEAT => uses(&[(AT, Use::Move), (SECOND_AT, Use::Replace)]),
        // A process can have only one listener.
        libc::SYS_seccomp if args[1] & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 => {
            tell(Call::Disturbed)
        }
        libc::SYS_seccomp => {}
        _ => match older(number, &args) {
            Some(list) => uses(&list),
            None => tell(Call::Hidden("they use io_uring, or change what paths mean")),
        },
    }
}

const RENAMEAT: libc::c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

#[cfg(target_arch = "x86_64")]
fn older(number: libc::c_long, args: &[u64; 6]) -> Option<Vec<(Operand, Use)>> {
    let (first, second) = ((None, 0), (None, 1));
    Some(match number {
        libc::SYS_open => vec![(first, opening(args[1]))],
        libc::SYS_creat => vec![(first, Use::Replace)],
        libc::SYS_stat | libc::SYS_lstat | libc::SYS_access | libc::SYS_readlink => {
            vec![(first, Use::Look)]
        }
        libc::SYS_mkdir => vec![(first, Use::Create)],
        libc::SYS_rmdir | libc::SYS_unlink => vec![(first, Use::Remove)],
        libc::SYS_symlink => vec![(second, Use::Create)],
        libc::SYS_link => vec![(first, Use::Read), (second, Use::Create)],
        libc::SYS_rename => vec![(first, Use::Move), (second, Use::Replace)],
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn older(_: libc::c_long, _: &[u64; 6]) -> Option<Vec<(Operand, Use)>> {
    None
}

fn opening(flags: u64) -> Use {
    let has = |wanted: i32| flags as i32 & wanted == wanted;
    match () {
        _ if has(libc::O_PATH) || has(libc::O_TMPFILE) => Use::Look,
        _ if has(libc::O_CREAT | libc::O_EXCL) => Use::Create,
        _ if has(libc::O_CREAT | libc::O_TRUNC) => Use::Replace,
        _ if has(libc::O_CREAT | libc::O_WRONLY) => Use::Append,
        _ if has(libc::O_WRONLY) || has(libc::O_RDWR) => Use::Update,
        _ => Use::Read,
    }
}

fn path(stop: &Stop, (directory, name): Operand) -> io::Result<PathBuf> {
    const PIECE: u64 = 256;
    let (mut address, mut bytes) = (stop.data.args[name], Vec::new());
    while bytes.len() < libc::PATH_MAX as usize {
        // A piece never crosses into the next page, which may not be there.
        let mut piece = [0; PIECE as usize];
        let piece = &mut piece[..(PIECE - address % PIECE) as usize];
        read_memory(stop.pid, address, piece)?;
        let end = memchr::memchr(0, piece);
        bytes.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
        if end.is_some() {
            break;
        }
        address += piece.len() as u64;
    }
    let path = PathBuf::from(OsString::from_vec(bytes));
    if path.is_absolute() {
        return Ok(path);
    }
    let base = match directory.map(|at| stop.data.args[at] as i32) {
        None | Some(libc::AT_FDCWD) => format!("/proc/{}/cwd", stop.pid),
        Some(descriptor) => format!("/proc/{}/fd/{descriptor}", stop.pid),
    };
    Ok(Path::new(&base).read_link()?.join(path).components().collect())
}

/// Whether starting this program would give rights that a filtered process cannot gain.
fn gains_rights(program: &Path) -> bool {
    let has_capabilities =
        || rustix::fs::getxattr(program, "security.capability", &mut [0u8; 0]).is_ok();
    !rustix::process::geteuid().is_root()
        && program.metadata().is_ok_and(|file| file.mode() & 0o6000 != 0 || has_capabilities())
}
