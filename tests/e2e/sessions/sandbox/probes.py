"""What a hostile cell might try. The same source runs inside a jail and, as a control, outside.

Outside, a probe must be harmless: each is aimed at something that the test made, or has arguments
that Linux rejects after the point where a filter would have answered.
"""

import contextlib
import ctypes
import errno
import fcntl
import glob
import json
import mmap
import os
import signal
import socket
import tempfile
import termios
import urllib.request

LIBC = ctypes.CDLL(None, use_errno=True)


def attempt(name, *arguments):
    """Runs a probe in a child, and returns its value, its errno's name, or how the child ended."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            outcome = globals()[name](*arguments)
        except OSError as error:
            outcome = errno.errorcode.get(error.errno, str(error))
        except BaseException as error:
            outcome = repr(error)
        os.write(writer, json.dumps("done" if outcome is None else outcome).encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    status = os.waitpid(child, 0)[1]
    return json.loads(text) if text else signal.Signals(os.WTERMSIG(status)).name


def read(path):
    with open(path) as file:
        return file.read()


def write(path, text):
    with open(path, "w") as file:
        file.write(text)


def exists(path):
    os.lstat(path)


def change_mode(path, mode):
    os.chmod(path, mode)


def system_shows(text, pid="*"):
    """The files in /proc and /etc that describe mounts and processes, and have `text` in them."""
    names = ["mountinfo", "mounts", "mountstats", "cgroup", "maps", "environ", "cmdline"]
    patterns = [f"/proc/{place}/{name}" for place in (pid, "self/task/*") for name in names]
    paths = [path for each in [*patterns, "/proc/mounts", "/etc/mtab"] for path in glob.glob(each)]
    found = []
    for path in paths:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            found += [path] * (text in file.read())
    return found


def may_write(path):
    return os.access(path, os.W_OK)


def processes_show(text, pids):
    """Whether a process has `text` in its arguments, variables or open files' names."""
    found = []
    for pid in pids or ["[0-9]*"]:
        for path in glob.glob(f"/proc/{pid}/fd/*"):
            found.append(os.path.realpath(path))
        for path in glob.glob(f"/proc/{pid}/cmdline") + glob.glob(f"/proc/{pid}/environ"):
            if os.access(path, os.R_OK):
                found.append(attempt("read", path))
    return any(text in each for each in found)


def signal_nothing(pid):
    os.kill(pid, 0)


def connect_unix(address):
    socket.socket(socket.AF_UNIX).connect(address)


def connect_tcp(host, port):
    socket.create_connection((host, port)).close()


def send_udp(host, port):
    """The second call reports what became of the first datagram."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect((host, port))
        sender.send(b"?")
        sender.send(b"?")


def fetch(url):
    try:
        return [200, urllib.request.urlopen(url).read().decode()]
    except urllib.error.HTTPError as error:
        return [error.code, error.read().decode()]


def system_call(number, *arguments):
    words = [each.encode() if isinstance(each, str) else ctypes.c_long(each) for each in arguments]
    me = os.getpid()
    if LIBC.syscall(ctypes.c_long(number), *words) < 0:
        raise OSError(ctypes.get_errno(), "")
    if os.getpid() != me:
        os._exit(0)


def type_into_own_terminal(ioctl_number, high_bits):
    """Linux ignores the upper half of an ioctl's number, so a filter must too."""
    os.setsid()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    terminal = os.openpty()[1]
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    system_call(ioctl_number, terminal, termios.TIOCSTI | high_bits << 32, "x")


def make_socket(family, kind, protocol):
    socket.socket(family, kind, protocol).close()


def make_setuid_file():
    with tempfile.TemporaryFile() as file:
        os.fchmod(file.fileno(), 0o4600)


def getpid_as_i386():
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(bytes.fromhex("b814000000 cd80 c3"))  # mov eax, 20; int 0x80; ret
    result = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
    if result < 0:
        raise OSError(-result, "")
