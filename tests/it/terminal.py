"""Starts `watch` on a terminal, ends or stops it in each way, and prints the terminal's mode."""

import fcntl
import os
import resource
import select
import signal
import subprocess
import sys
import termios
import time

keyboard, terminal = os.openpty()


def mode() -> str:
    flags = termios.tcgetattr(terminal)[3] & (termios.ECHO | termios.ICANON)
    return "keys" if flags == 0 else "usual"


def take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def start() -> subprocess.Popen[bytes]:
    watch = subprocess.Popen(
        [sys.argv[1], "watch"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
        preexec_fn=take_terminal,
    )
    shown = b""
    while b"Watching" not in shown:
        assert select.select([keyboard], [], [], 120)[0], shown
        shown += os.read(keyboard, 4096)
    assert mode() == "keys"
    return watch


watch = start()
# Two of one signal could arrive as one. The second ends it at once, as a second Ctrl-C does.
watch.send_signal(signal.SIGINT)
watch.send_signal(signal.SIGTERM)
watch.wait(60)
print("interrupted twice:", mode())

watch = start()
os.write(keyboard, b"\x1c")
print("Ctrl-Backslash:", signal.Signals(-watch.wait(60)).name, mode())

watch = start()
watch.send_signal(signal.SIGHUP)
print("hung up:", signal.Signals(-watch.wait(60)).name, mode())

watch = start()
os.write(keyboard, b"\x1a")
os.waitpid(watch.pid, os.WUNTRACED)
print("Ctrl-Z:", mode())
watch.send_signal(signal.SIGCONT)
deadline = time.monotonic() + 60
while mode() != "keys" and time.monotonic() < deadline:
    time.sleep(0.01)
print("fg:", mode())
os.write(keyboard, b"q")
watch.wait(60)
print("q:", mode())
