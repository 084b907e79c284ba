//! What a watched program does, as the kernel's watcher and the recorder tell it.

#![cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "some calls come only from the kernel")
)]

use std::net::SocketAddr;
use std::path::PathBuf;

pub enum Call {
    /// The path is absolute, and otherwise as the program wrote it.
    Names {
        thread: u32,
        path: PathBuf,
        how: Use,
        source: Source,
    },
    /// The program that this process has just become tells of each variable that it reads.
    Records {
        process: u32,
    },
    /// The process has written its profile. Only one that does so as it exits tells of that.
    HasWrittenCounts {
        process: u32,
    },
    /// A program's constructors have run.
    ReachesMain,
    ReadsVariable(String),
    /// It may have read a variable that we were not told of.
    ReadsAnyVariable,
    /// One of its sockets has this address.
    Serves(Address),
    /// The thread gives this address to its TCP socket, which fails if a server is there already.
    Binds {
        socket: (u32, i32),
        address: Address,
    },
    /// So that has not failed.
    Listens {
        socket: (u32, i32),
    },
    Contacts(Address),
    /// There is no kernel's watcher, so only recorders tell of calls. The next five come only then.
    Alone,
    HasProcess(u32),
    /// It is about to start a program, by this path or name.
    Spawns(PathBuf),
    /// A program with a recorder has been started by this path.
    Begins(PathBuf),
    /// The code in this file has been loaded.
    Loads(PathBuf),
    /// It calls this C function or looks it up, and the recorder does not follow what that does.
    Invokes(String),
    /// Something after which we may not see all that it reads. The reason speaks of tests.
    Hidden(&'static str),
    /// Something that can end otherwise just because it is watched.
    Disturbed,
    /// A signal that it ignores has woken a thread that we trace. That can cut a write short.
    Woken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// The call is stopped, and has not been made yet.
    Watcher,
    /// The call may be long past. `existed` is whether the path was there before it, if that is known.
    Recorder { existed: Option<bool> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// Learns whether it is there, and may be used.
    Check,
    /// Learns whether it is a link, and to where.
    ReadLink,
    /// Gets its metadata.
    Look,
    LookAtLink,
    Read,
    Start,
    /// Makes it, and fails if it is there.
    Create,
    CreateLink,
    /// Opens it for reading and writing, or gives it a second name.
    Update,
    /// Changes its mode, its owner, its date or its length.
    Alter,
    Append,
    /// Opens it to write it afresh.
    Replace,
    Remove,
    /// Gives it another name.
    Move,
    /// Gives its name to another.
    MoveOver,
}

impl Use {
    pub fn can_change(self) -> bool {
        use Use::{Check, Look, LookAtLink, Read, ReadLink, Start};
        !matches!(self, Check | ReadLink | Look | LookAtLink | Read | Start)
    }

    /// Whether it acts on what a link at the end of the path leads to.
    pub fn follows_link(self) -> bool {
        use Use::{Create, CreateLink, LookAtLink, Move, MoveOver, ReadLink, Remove};
        !matches!(self, ReadLink | LookAtLink | Create | CreateLink | Remove | Move | MoveOver)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Internet(SocketAddr),
    /// Of a Unix socket. It is absolute.
    Path(PathBuf),
    /// Of an abstract Unix socket, or of another family: its bytes.
    Other(Vec<u8>),
}

/// What a watched command is stopped for.
#[derive(Clone, Copy)]
pub enum Interest {
    /// Whatever opens a file. A compiler and its linker look at many more paths than they open, and
    /// every stop costs time.
    Contents,
    /// Whatever names a file.
    Files,
    /// The same, for a command that can start any program. Some must be guarded against signals.
    FilesOfAnyProgram,
}

/// Takes note of one attempt at one test.
pub trait Witness {
    /// Where its recorders write.
    fn journal(&self) -> PathBuf;

    fn see(&mut self, call: Call);

    fn finish(self);
}
