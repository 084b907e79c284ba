//! What a stopped system call is about to do.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::listener::{Stop, read_memory};
use super::{process, sockets};
use crate::platform::call::{Call, Source, Use};
use crate::platform::journal::use_of;
use crate::platform::shim::filter::{ON_SOCKETS, RENAMEAT};
use crate::platform::shim::layout;

/// The positions of the arguments that name a file: a directory's descriptor, if the call takes one, and a
/// path relative to that.
type Operand = (Option<usize>, usize);

const FIRST: Operand = (None, 0);
const SECOND: Operand = (None, 1);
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
    let Err(error) = try_decode(stop, tell) else { return };
    // These errors hide nothing: either the call itself will fail on a bad address or descriptor, or its
    // caller has gone.
    if !matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ESRCH | libc::ENOENT)) {
        tell(Call::Hidden("the system does not let us look into their processes"));
    }
}

fn try_decode(stop: &Stop, tell: &mut dyn FnMut(Call)) -> io::Result<()> {
    let number = libc::c_long::from(stop.data.nr);
    // `AUDIT_ARCH_X86_64` and `AUDIT_ARCH_AARCH64`.
    if !matches!(stop.data.arch, 0xc000_003e | 0xc000_00b7) {
        tell(Call::Hidden("they start a program of another architecture"));
        return Ok(());
    }
    if ON_SOCKETS.contains(&number) {
        return sockets::decode(stop, tell);
    }
    if number == libc::SYS_seccomp {
        // A process can have only one listener, so the test's own will be refused because of ours.
        // https://man7.org/linux/man-pages/man2/seccomp.2.html
        if stop.data.args[1] & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
            tell(Call::Disturbed);
        }
        return Ok(());
    }
    let Some(uses) = uses(stop)? else {
        tell(Call::Hidden("they use io_uring, or change what paths mean"));
        return Ok(());
    };
    for (operand, how) in uses {
        let path = path(stop, operand)?;
        if how == Use::Start && gains_rights(&path) {
            tell(Call::Disturbed);
        }
        tell(Call::Names { thread: stop.pid, path, how, source: Source::Watcher });
    }
    Ok(())
}

/// What the call does to each path that it names. Returns `None` if we cannot follow its effect on paths.
fn uses(stop: &Stop) -> io::Result<Option<Vec<(Operand, Use)>>> {
    let args = stop.data.args;
    let looking = |flags: u64| match flags as i32 & libc::AT_SYMLINK_NOFOLLOW {
        0 => Use::Look,
        _ => Use::LookAtLink,
    };
    Ok(Some(match libc::c_long::from(stop.data.nr) {
        libc::SYS_openat => vec![(AT, opening(args[2]))],
        libc::SYS_openat2 => {
            let mut flags = [0; 8];
            read_memory(stop.pid, args[2], &mut flags)?;
            vec![(AT, opening(u64::from_ne_bytes(flags)))]
        }
        libc::SYS_newfstatat => vec![(AT, looking(args[3]))],
        libc::SYS_statx => vec![(AT, looking(args[2]))],
        libc::SYS_readlinkat => vec![(AT, Use::ReadLink)],
        libc::SYS_faccessat | libc::SYS_faccessat2 => vec![(AT, Use::Check)],
        libc::SYS_chdir | libc::SYS_statfs => vec![(FIRST, Use::Check)],
        libc::SYS_inotify_add_watch => vec![(SECOND, Use::Check)],
        libc::SYS_execve => vec![(FIRST, Use::Start)],
        libc::SYS_execveat => vec![(AT, Use::Start)],
        libc::SYS_mkdirat | libc::SYS_mknodat => vec![(AT, Use::Create)],
        libc::SYS_unlinkat => vec![(AT, Use::Remove)],
        libc::SYS_symlinkat => vec![((Some(1), 2), Use::CreateLink)],
        libc::SYS_linkat => vec![(AT, Use::Update), (SECOND_AT, Use::CreateLink)],
        libc::SYS_renameat2 if args[4] as u32 & libc::RENAME_EXCHANGE != 0 => {
            vec![(AT, Use::Move), (SECOND_AT, Use::Move)]
        }
        libc::SYS_renameat2 if args[4] as u32 & libc::RENAME_NOREPLACE != 0 => {
            vec![(AT, Use::Move), (SECOND_AT, Use::Create)]
        }
        libc::SYS_renameat2 | RENAMEAT => vec![(AT, Use::Move), (SECOND_AT, Use::MoveOver)],
        libc::SYS_fchmodat | libc::SYS_fchmodat2 | libc::SYS_fchownat | libc::SYS_utimensat => {
            vec![(AT, Use::Alter)]
        }
        libc::SYS_truncate => vec![(FIRST, Use::Alter)],
        number => return Ok(older_uses(number, &args)),
    }))
}

#[cfg(target_arch = "x86_64")]
fn older_uses(number: libc::c_long, args: &[u64; 6]) -> Option<Vec<(Operand, Use)>> {
    Some(match number {
        libc::SYS_open => vec![(FIRST, opening(args[1]))],
        libc::SYS_creat => vec![(FIRST, Use::Replace)],
        libc::SYS_stat => vec![(FIRST, Use::Look)],
        libc::SYS_lstat => vec![(FIRST, Use::LookAtLink)],
        libc::SYS_access => vec![(FIRST, Use::Check)],
        libc::SYS_readlink => vec![(FIRST, Use::ReadLink)],
        libc::SYS_mkdir | libc::SYS_mknod => vec![(FIRST, Use::Create)],
        libc::SYS_rmdir | libc::SYS_unlink => vec![(FIRST, Use::Remove)],
        libc::SYS_symlink => vec![(SECOND, Use::CreateLink)],
        libc::SYS_link => vec![(FIRST, Use::Update), (SECOND, Use::CreateLink)],
        libc::SYS_rename => vec![(FIRST, Use::Move), (SECOND, Use::MoveOver)],
        libc::SYS_chmod | libc::SYS_chown | libc::SYS_lchown => vec![(FIRST, Use::Alter)],
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn older_uses(_: libc::c_long, _: &[u64; 6]) -> Option<Vec<(Operand, Use)>> {
    None
}

fn opening(flags: u64) -> Use {
    use_of(layout::opening(flags as i32)).unwrap_or(Use::Update)
}

fn path(stop: &Stop, (directory, name): Operand) -> io::Result<PathBuf> {
    const PIECE: u64 = 256;
    let mut address = stop.data.args[name];
    let mut bytes = Vec::new();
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
    let directory = directory.map(|at| stop.data.args[at] as i32);
    process::absolute(stop.pid, directory.unwrap_or(libc::AT_FDCWD), bytes)
}

/// Whether this program is setuid or setgid, or has capabilities. Under `no_new_privs` it would not get
/// those rights. <https://docs.kernel.org/userspace-api/no_new_privs.html>
fn gains_rights(program: &Path) -> bool {
    let has_capabilities =
        || rustix::fs::getxattr(program, "security.capability", &mut [0u8; 0]).is_ok();
    !rustix::process::geteuid().is_root()
        && program.metadata().is_ok_and(|file| file.mode() & 0o6000 != 0 || has_capabilities())
}
