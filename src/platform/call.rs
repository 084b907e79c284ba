//! What a watched program does, as the kernel's watcher and the recorder tell it.

#![cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "some calls come only from the kernel")
)]

use std::net::SocketAddr;
use std::path::PathBuf;

pub enum Call {
    /// The program uses a path. It is made absolute, but is otherwise as the program wrote it.
    Names {
        thread: u32,
        path: PathBuf,
        how: Use,
        source: Source,
    },
    /// The program that this process now runs will report each variable that it reads.
    Records {
        process: u32,
    },
    /// The process has written its profile. This is reported only where profiles are written on exit.
    HasWrittenCounts {
        process: u32,
    },
    /// A program's constructors have run.
    ReachesMain,
    ReadsVariable(String),
    /// The program may have read a variable that we were not told of.
    ReadsAnyVariable,
    /// One of the program's sockets has this address.
    Serves(Address),
    /// The program binds a TCP socket, given as its thread and descriptor. That fails if another server has
    /// the address already.
    Binds {
        socket: (u32, i32),
        address: Address,
    },
    /// The program listens on a socket, which shows that binding it has succeeded.
    Listens {
        socket: (u32, i32),
    },
    Contacts(Address),
    /// There is no kernel's watcher, so only recorders report calls. The next five variants occur only then.
    Alone,
    HasProcess(u32),
    /// The program is about to start another, by this path or name.
    Spawns(PathBuf),
    /// A program with a recorder has been started by this path.
    Begins(PathBuf),
    /// The code in this file has been loaded.
    Loads(PathBuf),
    /// The program calls or looks up this C function, whose effect the recorder does not follow.
    Invokes(String),
    /// From here on we may miss what the program reads. The reason is for the user, and calls tests "they".
    Hidden(&'static str),
    /// The program does something that can end differently just because it is watched.
    Disturbed,
    /// A signal that the program ignores has woken a thread that we trace. That can cut a write short.
    Woken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// The call is stopped, and has not been made yet.
    Watcher,
    /// The call may be long past. `existed` is whether the path was there before it, if that is known.
    Recorder { existed: Option<bool> },
}

/// What a call does with the file at a path.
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

/// Which calls of a watched command are stopped.
#[derive(Clone, Copy)]
pub enum Interest {
    /// Those that open a file. A compiler and its linker look at many more paths than they open, and
    /// every stop costs time.
    Contents,
    /// Those that name a file.
    Files,
    /// Those that name a file, and those that set a signal handler. The command can start any program, and
    /// some must be guarded against signals.
    FilesOfAnyProgram,
}

/// Takes note of one attempt at one test.
pub trait CallSink {
    /// The file to which the attempt's recorders write.
    fn journal(&self) -> PathBuf;

    fn see(&mut self, call: Call);

    fn finish(self);
}
