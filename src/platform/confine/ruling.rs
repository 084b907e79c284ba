//! Deciding whether a stopped system call may go on.

use std::ffi::OsStr;
use std::io;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::calls::{self, Links, Meaning, Operand};
use super::filter::CHANGING_FLAGS;
use super::kernel::{Stop, peek};
use super::paths::{self, Named};

/// The top bits of an `ioctl` request, and their value if it only reads.
/// <https://docs.kernel.org/userspace-api/ioctl/ioctl-decoding.html>
const DIRECTION: u64 = 3 << 30;
const READS: u64 = 2 << 30;

/// What a confined program may change. No path has a link in it.
#[derive(Clone)]
pub struct Writable {
    pub folder: PathBuf,
    /// These may be written to, and nothing more.
    pub files: Vec<PathBuf>,
}

#[derive(PartialEq)]
pub enum Ruling {
    Allowed,
    /// The call would fail with this code even if it were not confined, so it does not count as a refusal.
    FailsAnyway(i32),
    /// The text follows "tried to".
    Refused(String),
}

/// What a call does to one file.
#[derive(Clone, Copy)]
enum Effect {
    Write { creates: bool, follows: bool },
    Create,
    Remove,
    Replace,
    Modify { follows: bool },
    Connect,
}

impl Writable {
    pub fn rule_on(&self, stop: &Stop) -> Ruling {
        if stop.data.arch != calls::ARCHITECTURE {
            return Ruling::Refused("run a program of another architecture".to_owned());
        }
        let Some((_, meaning)) =
            calls::all().find(|(number, _)| *number == i64::from(stop.data.nr))
        else {
            return Ruling::FailsAnyway(libc::ENOSYS);
        };
        self.call(stop, meaning).unwrap_or_else(|error| match error.raw_os_error() {
            Some(libc::EPERM | libc::EACCES) | None => {
                Ruling::Refused("change something that cannot be looked at".to_owned())
            }
            Some(code) => Ruling::FailsAnyway(code),
        })
    }

    fn call(&self, stop: &Stop, meaning: Meaning) -> io::Result<Ruling> {
        let arguments = stop.data.args;
        let file = |operand, effect| self.file(&Named::read(stop, operand)?, effect);
        let then_file = |first: Ruling, operand, effect| match first {
            Ruling::Allowed => file(operand, effect),
            _ => Ok(first),
        };
        let open = |operand, flags: u64| match opening(flags as i32) {
            Some(effect) => file(operand, effect),
            None => Ok(Ruling::Allowed),
        };
        match meaning {
            Meaning::Open(operand, flags) => open(operand, arguments[flags]),
            Meaning::OpenHow => open(Operand::At(0), read_word(stop, arguments[2])?),
            #[cfg(target_arch = "x86_64")]
            Meaning::Overwrite => open(Operand::Path(0), libc::O_CREAT as u64),
            Meaning::CreateNode(_, mode) if is_device(arguments[mode] as u32) => {
                Ok(Ruling::Refused("make a device".to_owned()))
            }
            Meaning::Create(operand) | Meaning::CreateNode(operand, _) => {
                file(operand, Effect::Create)
            }
            Meaning::Remove(operand) => file(operand, Effect::Remove),
            Meaning::Rename(from, to) => {
                then_file(file(from, Effect::Remove)?, to, Effect::Replace)
            }
            // A second name within the folder would let the program write to the file.
            Meaning::Link(from, to) => {
                let follows = matches!(from, Operand::At(_))
                    && arguments[4] as i32 & libc::AT_SYMLINK_FOLLOW != 0;
                then_file(file(from, Effect::Modify { follows })?, to, Effect::Create)
            }
            Meaning::Modify(operand, links) => {
                let follows = match links {
                    Links::Followed => true,
                    Links::Kept => false,
                    Links::ByFlags(at) => arguments[at] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
                };
                file(operand, Effect::Modify { follows })
            }
            Meaning::Control if arguments[1] & DIRECTION == READS => Ok(Ruling::Allowed),
            // Some requests change a file that is open only for reading, as `chattr` does.
            Meaning::Control => open(Operand::Descriptor(0), libc::O_WRONLY as u64),
            Meaning::Socket => Ok(Ruling::Refused("use the network".to_owned())),
            Meaning::Bind => self.address(stop, arguments[1], arguments[2], Effect::Create),
            Meaning::Reach(at) => {
                self.address(stop, arguments[at], arguments[at + 1], Effect::Connect)
            }
            Meaning::SendMessage => self.messages(stop, 1),
            Meaning::SendMessages => self.messages(stop, arguments[2] as u32),
            Meaning::Signal => signal(stop),
            Meaning::Forbidden(attempt) => Ok(Ruling::Refused(attempt.to_owned())),
        }
    }

    fn file(&self, named: &Named, effect: Effect) -> io::Result<Ruling> {
        let follows = match effect {
            Effect::Write { follows, .. } | Effect::Modify { follows } => follows,
            Effect::Connect => true,
            Effect::Create | Effect::Remove | Effect::Replace => false,
        };
        let path = named.resolve(follows, &self.folder)?;
        if self.allows(&path, effect, named.thread) {
            return Ok(Ruling::Allowed);
        }
        // Honest code makes calls that fail all the time: `create_dir_all` on a folder that exists, the C
        // library to reach a daemon that is not running, and bash to see whether it has a terminal.
        Ok(match (effect, path.symlink_metadata()) {
            (Effect::Create, Ok(_)) => Ruling::FailsAnyway(libc::EEXIST),
            (Effect::Write { .. }, _) if path == Path::new("/dev/tty") => {
                Ruling::FailsAnyway(libc::ENXIO)
            }
            (_, Err(error)) if error.kind() != io::ErrorKind::NotFound || !effect.creates() => {
                return Err(error);
            }
            _ => Ruling::Refused(format!("{} `{}`", effect.verb(), path.display())),
        })
    }

    fn allows(&self, path: &Path, effect: Effect, thread: u32) -> bool {
        if path.starts_with(&self.folder) {
            // The program may change anything in the folder, but not remove the folder itself.
            let removes = matches!(effect, Effect::Remove | Effect::Replace);
            return !(removes && path == self.folder);
        }
        // The program may write to any pipe or socket that it has open. It inherits none, so they are its own.
        let has_no_path = || path.parent() == Some(&paths::descriptors_of(thread));
        matches!(effect, Effect::Write { .. })
            && (self.files.iter().any(|file| file == path) || has_no_path())
    }

    /// Rules on a socket address. The program can only have made Unix sockets, so this is a `sockaddr_un`.
    /// <https://man7.org/linux/man-pages/man7/unix.7.html>
    fn address(&self, stop: &Stop, address: u64, len: u64, effect: Effect) -> io::Result<Ruling> {
        let mut bytes = vec![0; (len as u32 as usize).min(size_of::<libc::sockaddr_un>())];
        if address == 0 || bytes.is_empty() {
            return Ok(Ruling::Allowed);
        }
        peek(stop.pid, address, &mut bytes)?;
        let name = bytes.get(offset_of!(libc::sockaddr_un, sun_path)..).unwrap_or_default();
        let path = name.split(|&byte| byte == 0).next().unwrap_or_default();
        if path.is_empty() {
            return Ok(Ruling::Refused("use an abstract Unix socket".to_owned()));
        }
        let path = OsStr::from_bytes(path).into();
        self.file(&Named { thread: stop.pid, descriptor: libc::AT_FDCWD, path }, effect)
    }

    /// Each message starts with the address that it is for, and the length of that.
    fn messages(&self, stop: &Stop, count: u32) -> io::Result<Ruling> {
        for number in 0..count.min(libc::UIO_MAXIOV as u32) {
            let offset = u64::from(number) * size_of::<libc::mmsghdr>() as u64;
            let message = stop.data.args[1].wrapping_add(offset);
            let address = read_word(stop, message)?;
            let len = read_word(stop, message.wrapping_add(8))?;
            let ruling = self.address(stop, address, len, Effect::Connect)?;
            if ruling != Ruling::Allowed {
                return Ok(ruling);
            }
        }
        Ok(Ruling::Allowed)
    }
}

impl Effect {
    fn creates(self) -> bool {
        matches!(self, Self::Write { creates: true, .. } | Self::Create | Self::Replace)
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Write { .. } => "write to",
            Self::Create => "create",
            Self::Remove => "remove",
            Self::Replace => "replace",
            Self::Modify { .. } => "change",
            Self::Connect => "connect to",
        }
    }
}

/// The effect of `open` with these flags, or `None` if it only reads.
fn opening(flags: i32) -> Option<Effect> {
    let creates = flags & libc::O_CREAT != 0;
    if flags & CHANGING_FLAGS == 0 {
        None
    } else if creates && flags & libc::O_EXCL != 0 {
        Some(Effect::Create)
    } else {
        Some(Effect::Write { creates, follows: flags & libc::O_NOFOLLOW == 0 })
    }
}

fn is_device(mode: u32) -> bool {
    matches!(mode & libc::S_IFMT, libc::S_IFCHR | libc::S_IFBLK)
}

fn read_word(stop: &Stop, address: u64) -> io::Result<u64> {
    let mut bytes = [0; 8];
    peek(stop.pid, address, &mut bytes)?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Rules on `kill`. A made-up number may be any process's id, so a program may signal only its own group and
/// the descendants of that.
fn signal(stop: &Stop) -> io::Result<Ruling> {
    let target = stop.data.args[0] as i32;
    let only_asks = stop.data.args[1] as i32 == 0;
    if target == 0 || only_asks {
        return Ok(Ruling::Allowed);
    }
    let caller = Family::of(stop.pid)?;
    let mut process = target.unsigned_abs();
    while process > 1 {
        let family = Family::of(process)?;
        if family.group == caller.group {
            return Ok(Ruling::Allowed);
        }
        process = family.parent;
    }
    Ok(Ruling::Refused("send a signal to another program".to_owned()))
}

struct Family {
    parent: u32,
    group: u32,
}

impl Family {
    /// <https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html>
    fn of(process: u32) -> io::Result<Self> {
        let gone = || io::Error::from_raw_os_error(libc::ESRCH);
        let status = fs_err::read(format!("/proc/{process}/stat")).map_err(|_| gone())?;
        let status = String::from_utf8_lossy(&status);
        let after_name = status.rsplit(") ").next().unwrap_or_default();
        let mut numbers = after_name.split(' ').skip(1).map_while(|field| field.parse().ok());
        let parent = numbers.next().ok_or_else(gone)?;
        let group = numbers.next().ok_or_else(gone)?;
        Ok(Self { parent, group })
    }
}
