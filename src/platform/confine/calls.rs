//! The system calls that can change a file or reach another program, and what their arguments mean.
//! Numbers in the table are positions of arguments.

use libc::c_long;

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
pub const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

// libc does not name these everywhere.
// https://github.com/torvalds/linux/blob/v6.17/scripts/syscall.tbl
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
/// The newest call that we know. Any later one fails, as it would on a kernel that lacks it.
pub const NEWEST: c_long = FILE_SETATTR;

/// The arguments that name a file.
#[derive(Clone, Copy)]
pub enum Operand {
    Path(usize),
    /// A directory's descriptor, and in the next argument a path from there.
    At(usize),
    Descriptor(usize),
}

/// Whether a call changes a symbolic link, or the file that it leads to.
#[derive(Clone, Copy)]
pub enum Links {
    Followed,
    Kept,
    /// Followed, unless these flags have `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

/// What a system call does.
#[derive(Clone, Copy)]
pub enum Meaning {
    /// Holds the position of the flags.
    Open(Operand, usize),
    /// `openat2`, whose flags are in a struct.
    OpenHow,
    /// `creat`.
    #[cfg(target_arch = "x86_64")]
    Overwrite,
    Create(Operand),
    /// Holds the position of the mode, which may be that of a device.
    CreateNode(Operand, usize),
    Remove(Operand),
    Rename(Operand, Operand),
    Link(Operand, Operand),
    /// Changes a file's length, mode, owner, dates or attributes.
    Modify(Operand, Links),
    /// `ioctl`.
    Control,
    Socket,
    Bind,
    /// Connects or sends to an address. Holds its position; its length is in the next argument.
    Reach(usize),
    SendMessage,
    SendMessages,
    Signal,
    /// We cannot tell what the call leads to, so it is always refused. The text follows "tried to".
    Forbidden(&'static str),
}

use Links::{ByFlags, Followed, Kept};
use Meaning::{Create, CreateNode, Forbidden, Link, Modify, Open, Remove, Rename};
use Operand::{At, Descriptor, Path};

const REMOUNT: Meaning = Forbidden("change what paths mean");
const ADMINISTER: Meaning = Forbidden("change the system");

const CALLS: &[(c_long, Meaning)] = &[
    (libc::SYS_openat, Open(At(0), 2)),
    (libc::SYS_openat2, Meaning::OpenHow),
    (libc::SYS_mkdirat, Create(At(0))),
    (libc::SYS_mknodat, CreateNode(At(0), 2)),
    (libc::SYS_symlinkat, Create(At(1))),
    (libc::SYS_unlinkat, Remove(At(0))),
    (RENAMEAT, Rename(At(0), At(2))),
    (libc::SYS_renameat2, Rename(At(0), At(2))),
    (libc::SYS_linkat, Link(At(0), At(2))),
    (libc::SYS_truncate, Modify(Path(0), Followed)),
    (libc::SYS_fchmod, Modify(Descriptor(0), Followed)),
    (libc::SYS_fchmodat, Modify(At(0), Followed)),
    (libc::SYS_fchmodat2, Modify(At(0), ByFlags(3))),
    (libc::SYS_fchown, Modify(Descriptor(0), Followed)),
    (libc::SYS_fchownat, Modify(At(0), ByFlags(4))),
    (libc::SYS_utimensat, Modify(At(0), ByFlags(3))),
    (libc::SYS_setxattr, Modify(Path(0), Followed)),
    (libc::SYS_lsetxattr, Modify(Path(0), Kept)),
    (libc::SYS_fsetxattr, Modify(Descriptor(0), Followed)),
    (SETXATTRAT, Modify(At(0), ByFlags(2))),
    (libc::SYS_removexattr, Modify(Path(0), Followed)),
    (libc::SYS_lremovexattr, Modify(Path(0), Kept)),
    (libc::SYS_fremovexattr, Modify(Descriptor(0), Followed)),
    (REMOVEXATTRAT, Modify(At(0), ByFlags(2))),
    (FILE_SETATTR, Modify(At(0), ByFlags(4))),
    (libc::SYS_ioctl, Meaning::Control),
    (libc::SYS_socket, Meaning::Socket),
    (libc::SYS_bind, Meaning::Bind),
    (libc::SYS_connect, Meaning::Reach(1)),
    (libc::SYS_sendto, Meaning::Reach(4)),
    (libc::SYS_sendmsg, Meaning::SendMessage),
    (libc::SYS_sendmmsg, Meaning::SendMessages),
    (libc::SYS_kill, Meaning::Signal),
    (libc::SYS_io_uring_setup, Forbidden("use io_uring")),
    (libc::SYS_open_by_handle_at, Forbidden("open a file by its handle")),
    (libc::SYS_mq_open, Forbidden("use a message queue")),
    (libc::SYS_mq_unlink, Forbidden("remove a message queue")),
    (libc::SYS_chroot, REMOUNT),
    (libc::SYS_pivot_root, REMOUNT),
    (libc::SYS_setns, REMOUNT),
    (libc::SYS_mount, REMOUNT),
    (libc::SYS_umount2, REMOUNT),
    (libc::SYS_move_mount, REMOUNT),
    (libc::SYS_mount_setattr, REMOUNT),
    (libc::SYS_fsopen, REMOUNT),
    (libc::SYS_fspick, REMOUNT),
    (libc::SYS_acct, ADMINISTER),
    (libc::SYS_swapon, ADMINISTER),
    (libc::SYS_swapoff, ADMINISTER),
    (libc::SYS_quotactl, ADMINISTER),
    (libc::SYS_reboot, ADMINISTER),
    (libc::SYS_sethostname, ADMINISTER),
    (libc::SYS_settimeofday, ADMINISTER),
    (libc::SYS_clock_settime, ADMINISTER),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, Meaning)] = &[
    (libc::SYS_open, Open(Path(0), 1)),
    (libc::SYS_creat, Meaning::Overwrite),
    (libc::SYS_mkdir, Create(Path(0))),
    (libc::SYS_mknod, CreateNode(Path(0), 1)),
    (libc::SYS_symlink, Create(Path(1))),
    (libc::SYS_unlink, Remove(Path(0))),
    (libc::SYS_rmdir, Remove(Path(0))),
    (libc::SYS_rename, Rename(Path(0), Path(1))),
    (libc::SYS_link, Link(Path(0), Path(1))),
    (libc::SYS_chmod, Modify(Path(0), Followed)),
    (libc::SYS_chown, Modify(Path(0), Followed)),
    (libc::SYS_lchown, Modify(Path(0), Kept)),
    (libc::SYS_utime, Modify(Path(0), Followed)),
    (libc::SYS_utimes, Modify(Path(0), Followed)),
    (libc::SYS_futimesat, Modify(At(0), Followed)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, Meaning)] = &[];

pub fn all() -> impl Iterator<Item = (c_long, Meaning)> {
    CALLS.iter().chain(OLDER_CALLS).copied()
}
