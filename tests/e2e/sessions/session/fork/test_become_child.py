"""A kernel that took over its parent's memory has all that a fork would have given it."""

import pytest

from support.gateway import STARTS_COLD
from support.v1 import Session

LOCK = """
import ctypes, mmap, os
libc = ctypes.CDLL(None)
file = open('mutex', 'a+b')
is_new = not file.tell()
file.truncate(64)
mutex = (ctypes.c_char * 64).from_buffer(mmap.mmap(file.fileno(), 64))
if is_new:
    attributes = ctypes.create_string_buffer(16)
    libc.pthread_mutexattr_setpshared(attributes, 1)
    libc.pthread_mutexattr_setrobust(attributes, 1)
    libc.pthread_mutex_init(mutex, attributes)
libc.pthread_mutex_trylock(mutex)
"""
EOWNERDEAD = 130

THREAD = """
import ctypes, os, signal, threading
libc = ctypes.CDLL(None)
allowed, seen = os.sched_getaffinity(0), set()
for cpu in allowed:
    os.sched_setaffinity(0, {cpu})
    seen.add(libc.sched_getcpu())
os.sched_setaffinity(0, allowed)
signal.pthread_kill(threading.get_ident(), 0)
(seen == allowed, threading.main_thread().native_id == os.getpid(), os.getppid(),
 os.stat('/proc/self/mem').st_uid == os.getuid(), signal.pthread_sigmask(signal.SIG_BLOCK, []) or 0)
"""


@pytest.mark.skipif(STARTS_COLD, reason="it is about templates' kernels")
def test_a_kernel_and_its_fork_are_whole_processes(gateway):
    with Session.create(gateway) as parent:
        assert parent.value(THREAD) == (True, True, 1, True, 0)
        with Session(gateway, parent.post("/fork").expect(201).json["id"]) as child:
            assert child.value(THREAD) == (True, True, 1, True, 0)
        assert parent.value(LOCK) == 0
        assert parent.execute("os._exit(1)")["status"] != "ok"
        assert parent.value(LOCK) == EOWNERDEAD
