import os
import pty
import select
import signal
import termios
from contextlib import contextmanager

from support import wait_for


class Terminal:
    def __init__(self, fd):
        self.fd = fd
        self.shown = b""

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def expect(self, text):
        def has_come():
            if select.select([self.fd], [], [], 0)[0]:
                self.shown += os.read(self.fd, 65536)
            return text.encode() in self.shown

        wait_for(has_come, repr(text))


@contextmanager
def on_terminal(remote, *words):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (30, 100))
    before = termios.tcgetattr(slave)
    try:
        yield Terminal(master), remote.spawn("shell", *words, stdin=slave, stdout=slave)
        assert termios.tcgetattr(slave) == before
    finally:
        os.close(master)
        os.close(slave)


def test_a_terminal_has_keys_and_a_size_but_no_clipboard(remote, session):
    script = r"""
        trap 'echo interrupted; exit 7' INT
        printf 'a\033]52;c;c2VjcmV0\007b\033\0]0;title\033\\c\302\235\033[1md\n'
        stty size; read -r line; echo "got $line"
        until [ "$(stty size)" = '40 120' ]; do sleep 0.01; done; echo resized
        while :; do sleep 0.01; done"""
    with on_terminal(remote, session.id[:8], "--", "bash", "-c", script) as (terminal, process):
        terminal.expect("ab\0c\033[1md\r\n30 100\r\n")
        terminal.type("thé\r")
        terminal.expect("got thé")
        termios.tcsetwinsize(terminal.fd, (40, 120))
        process.popen.send_signal(signal.SIGWINCH)
        terminal.expect("resized")
        terminal.type("\x03")
        terminal.expect("interrupted")
        process.finish(7)


def test_leaving_ends_the_program(remote, session):
    with on_terminal(remote, session.id) as (terminal, process):
        terminal.expect("$ ")
        terminal.type("\x1d" * 3)
        process.finish(-signal.SIGTERM)
    assert session.get("/commands").expect(200).json["commands"] == []


def test_pipes_carry_any_bytes(remote, session):
    sent = remote.folder / "sent"
    sent.write_bytes(os.urandom(300_000))
    with sent.open("rb") as stdin, (remote.folder / "back").open("wb") as stdout:
        words = ["sh", "-c", "cat; echo done >&2; kill $$"]
        process = remote("shell", session.id, "--", *words, stdin=stdin, stdout=stdout, status=143)

    assert (remote.folder / "back").read_bytes() == sent.read_bytes()
    assert process.log == "done\n"
    assert "absent" in remote("shell", session.id, "--", "absent", status=127).log


def test_with_no_session_it_makes_a_jail(cli):
    (cli.folder / "script").write_text("cat script; touch new")
    with (cli.folder / "script").open() as stdin:
        process = cli("shell", "--files", "ro", stdin=stdin, status=1)

    assert process.stdout == "cat script; touch new"
    assert "Read-only" in process.log


def test_it_starts_in_the_folder_that_a_mount_holds(cli):
    inner = cli.folder / "inner"
    inner.mkdir()
    words = ["--mount", f"{cli.folder}:/project:ro", "--files", "ro", "--", "pwd"]
    assert cli("shell", *words, cwd=inner).stdout == "/project/inner\n"
