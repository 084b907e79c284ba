//! Real programs under the real kernel, on files and sockets that each test makes.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use crate::platform::{Reporting, group};

/// A working directory with `notes` and `empty/`, beside the folder that may be changed, `$T`.
struct Home(tempfile::TempDir);

struct Ended {
    succeeded: bool,
    refused: Vec<String>,
}

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs_err::create_dir_all(home.path("work/empty")).unwrap();
        fs_err::write(home.path("work/notes"), "work").unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, script: &str) -> Ended {
        self.run_with(script, Reporting::Complete)
    }

    fn run_with(&self, script: &str, reporting: Reporting) -> Ended {
        let folder = tempfile::tempdir_in(&self.0).unwrap();
        let log = tempfile::NamedTempFile::new_in(&self.0).unwrap();
        let mut command = Command::new("bash");
        command.args(["-ec", script]).current_dir(self.path("work")).env("T", folder.path());
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen().unwrap());
        let (sender, receiver) = mpsc::channel();
        let refused = move |attempt| sender.send(attempt).unwrap();
        let child =
            super::spawn(group::lead(&mut command), folder.path(), log.path(), reporting, refused);
        let succeeded = child.unwrap().unwrap().wait().unwrap().success();
        Ended { succeeded, refused: receiver.try_iter().collect() }
    }

    #[track_caller]
    fn refuses(&self, script: &str) {
        let ended = self.run(script);
        assert!(!ended.succeeded && !ended.refused.is_empty(), "{script}");
        assert!(!self.run_with(script, Reporting::Partial).succeeded, "{script}");
    }

    /// Any change to a file or to a folder's entries changes these times.
    fn change_times(&self) -> [(i64, i64); 3] {
        ["work", "work/notes", "work/empty"].map(|name| {
            let file = fs_err::metadata(self.path(name)).unwrap();
            (file.ctime(), file.ctime_nsec())
        })
    }
}

fn python(code: &str) -> String {
    format!("python3 -c 'import os, socket as s; T = os.environ[\"T\"]; {code}'")
}

#[test]
fn no_path_leads_to_a_change_outside_the_folder() {
    let home = Home::new();
    std::os::unix::fs::symlink("notes", home.path("work/link")).unwrap();
    let before = home.change_times();
    for script in [
        ": > notes",
        "echo more >> $PWD/notes",
        ": > new",
        ": > link",
        ": > $T/../work/notes",
        "ln -s $PWD/notes $T/link; : > $T/link",
        "ln -s $PWD/new $T/link; : > $T/link",
        "ln -s $PWD $T/link; rm $T/link/notes",
        "ln -s $PWD $T/link; chmod 700 $T/link/",
        "ln -s $PWD/notes $T/link; chmod 600 $T/link",
        "ln notes $T/second",
        "exec 5< notes; : > /dev/fd/5",
        "mv notes $T/moved",
        ": > $T/file; mv $T/file notes",
        "rm notes",
        "rmdir empty",
        "rmdir $T",
        "mkdir new",
        "mkfifo new",
        "ln -s notes new",
        "chmod 600 notes",
        "chown $UID notes",
        "touch -c notes",
        "touch -h link",
        &python("os.truncate(\"notes\", 0)"),
        &python("os.open(\"notes\", os.O_RDONLY | os.O_TRUNC)"),
        &python("os.setxattr(\"notes\", \"user.a\", b\"b\")"),
        &python("os.fchmod(os.open(\"notes\", os.O_RDONLY), 0o600)"),
        &python("os.utime(os.open(\"notes\", os.O_RDONLY))"),
        &python("os.unlink(\"notes\", dir_fd=os.open(\".\", os.O_RDONLY))"),
    ] {
        home.refuses(script);
        assert_eq!(home.change_times(), before, "{script}");
    }
    let notes = fs_err::canonicalize(home.path("work/notes")).unwrap();
    assert_eq!(home.run(": > link").refused, [format!("write to `{}`", notes.display())]);
}

#[test]
fn reading_and_temporary_files_are_not_refused() {
    let home = Home::new();
    for script in [
        "test $(cat notes) = work; ls -l . > /dev/null; echo said > /dev/stderr",
        "mkdir -p $T/a/b; cp -p notes $T/a; mv $T/a/notes $T/a/b; ln $T/a/b/notes $T/c; rm -r $T/a",
        "cd $T; echo a > file; chmod 600 file; touch file; truncate -s 0 file; mkfifo pipe",
        "ln -s $PWD/notes $T/link; touch -h $T/link; rm $T/link",
        "echo piped > /dev/stdout | cat",
        "sleep 60 & kill $!",
        &python("os.open(T, os.O_TMPFILE | os.O_RDWR)"),
        &python("a, b = s.socketpair(); a.send(b\"a\"); a.sendmsg([b\"b\"])"),
        &python(
            "a = s.socket(s.AF_UNIX); a.bind(T + \"/s\"); a.listen(); \
             s.socket(s.AF_UNIX).connect(T + \"/s\")",
        ),
    ] {
        let ended = home.run(script);
        assert!(ended.succeeded && ended.refused.is_empty(), "{script}: {:?}", ended.refused);
        assert!(home.run_with(script, Reporting::Partial).succeeded, "{script}");
    }
}

#[test]
fn what_would_fail_anyway_is_no_refusal() {
    let home = Home::new();
    for script in [": > missing/file", ": > notes/file", ": > ''", "mkdir empty", "unlink missing"]
    {
        let ended = home.run(script);
        assert!(!ended.succeeded && ended.refused.is_empty(), "{script}: {:?}", ended.refused);
    }
}

#[test]
fn no_socket_of_another_program_is_reached() {
    let home = Home::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _stream = UnixListener::bind(home.path("work/stream")).unwrap();
    let _datagram = UnixDatagram::bind(home.path("work/datagram")).unwrap();
    home.refuses(&format!("echo a > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port()));
    home.refuses(&format!("echo a > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()));
    for code in [
        "s.socket(s.AF_UNIX).connect(\"stream\")",
        "s.socket(s.AF_UNIX, s.SOCK_DGRAM).sendto(b\"a\", \"datagram\")",
        "s.socket(s.AF_UNIX, s.SOCK_DGRAM).sendmsg([b\"a\"], [], 0, \"datagram\")",
        "s.socket(s.AF_UNIX).bind(\"new\")",
        "s.socket(s.AF_UNIX).bind(\"\\0\" + T)",
    ] {
        home.refuses(&python(code));
    }
}

#[test]
fn another_program_gets_no_signal() {
    let mut other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    Home::new().refuses(&format!("kill {}", other.id()));
    assert!(other.wait().unwrap().success());
}

#[test]
fn our_descriptors_are_not_inherited() {
    let home = Home::new();
    let notes = fs_err::File::options().append(true).open(home.path("work/notes")).unwrap();
    let inheritable = rustix::io::dup(notes.file()).unwrap();
    let script = format!("echo more >&{}", inheritable.as_raw_fd());
    assert!(!home.run(&script).succeeded);
    assert_eq!(fs_err::read_to_string(notes.path()).unwrap(), "work");
    assert!(Command::new("bash").args(["-c", &script]).status().unwrap().success());
}
