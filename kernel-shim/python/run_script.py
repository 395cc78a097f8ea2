"""Runs a script within a Python kernel, as `python script.py` would run it.

The kernel stays, for its images, its prompts and its session's variables. What it changes about
a process is undone around the script.
"""

from __future__ import annotations

import asyncio
import atexit
import builtins
import codecs
import gc
import io
import os
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn

ABSENT = object()


@contextmanager
def _lend(names: dict[str, Any], **values: object) -> Iterator[None]:
    def assign(changes: dict[str, object]) -> None:
        for name, value in changes.items():
            if value is ABSENT:
                names.pop(name, None)
            else:
                names[name] = value

    former = {name: names.get(name, ABSENT) for name in values}
    assign(values)
    try:
        yield
    finally:
        assign(former)


@contextmanager
def _locate(source: bytes, place: str) -> Iterator[str]:
    """The script itself, if the jail has it at `place`, or else a copy. Tracebacks and the
    processes that multiprocessing spawns read it."""
    is_there = False
    with suppress(OSError):
        if os.path.isfile(place) and os.path.getsize(place) == len(source):
            with open(place, "rb") as found:
                is_there = found.read() == source
    if is_there:
        yield os.path.abspath(place)
        return
    with tempfile.TemporaryDirectory(prefix="script-") as folder:
        path = os.path.join(folder, os.path.basename(place))
        with open(path, "wb") as copy:
            copy.write(source)
        yield path


@contextmanager
def _outside_event_loop() -> Iterator[None]:
    """A kernel runs cells within its own loop, where asyncio.run refuses to work."""
    tasks: Any = asyncio.tasks
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    if task:
        tasks._leave_task(loop, task)
    asyncio._set_running_loop(None)
    spare = asyncio.new_event_loop()
    asyncio.set_event_loop(spare)
    try:
        yield
    finally:
        if not spare.is_running():
            spare.close()
        asyncio.set_event_loop(loop)
        asyncio._set_running_loop(loop)
        if task:
            tasks._enter_task(loop, task)


class _Bytes(io.RawIOBase):
    """Stands in for the `buffer` of a kernel's stream, which carries only text."""

    def __init__(self, stream: Any, descriptor: int) -> None:
        self._stream = stream
        self._descriptor = descriptor
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def fileno(self) -> int:
        return self._descriptor

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        whole = bytes(data)
        self._stream.write(self._decoder.decode(whole))
        return len(whole)


class _WithheldInput(io.RawIOBase):
    """The command's standard input does not reach the kernel, whose own would pass for it."""

    def fileno(self) -> int:
        return 0

    def readable(self) -> bool:
        return True

    def readinto(self, _: Any) -> int:
        raise OSError("cellblock exec does not pass standard input on: share a file with --files")


def _file_members(stream: Any, descriptor: int) -> dict[str, object]:
    """What a kernel's stream lacks of a file."""
    return {
        "buffer": _Bytes(stream, descriptor),
        "fileno": lambda: descriptor,
        "line_buffering": False,
        "mode": "w",
        "reconfigure": lambda **_: None,
        "write_through": False,
    }


class _Ending:
    """What Python does as it exits: it waits for threads, calls what atexit was given, and lets
    go of the script's variables, which closes its files."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._former_names = set(namespace)
        self._former_threads = set(threading.enumerate())
        self._calls: list[tuple[Callable[..., object], Any, Any]] = []

    def register(self, function: Callable[..., object], /, *args: Any, **keywords: Any) -> object:
        self._calls.append((function, args, keywords))
        return function

    def unregister(self, function: object) -> None:
        self._calls = [call for call in self._calls if call[0] != function]

    def run(self) -> None:
        for release_pool in reversed(vars(threading)["_threading_atexits"]):
            release_pool()
        while awaited := [
            thread
            for thread in threading.enumerate()
            if thread.is_alive() and not thread.daemon and thread not in self._former_threads
        ]:
            awaited[0].join()

        # Matplotlib's own call would destroy the figures that were not yet shown.
        if inline := sys.modules.get("matplotlib_inline.backend_inline"):
            inline.flush_figures()
        while self._calls:
            function, args, keywords = self._calls.pop()
            try:
                function(*args, **keywords)
            except Exception:
                traceback.print_exc()
        for name in reversed(list(self._namespace)):
            if name not in self._former_names:
                self._namespace.pop(name, None)
        gc.collect()


def _execute(source: bytes, path: str, namespace: dict[str, Any]) -> BaseException | None:
    """Returns what ended the script, if it failed. A SystemExit then holds the exit status."""
    own_hook = sys.excepthook
    try:
        exec(compile(source, path, "exec", dont_inherit=True), namespace)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            status = (request.code or 0) & 0xFF
            return SystemExit(status) if status else None
        print(request.code, file=sys.stderr)
        return SystemExit(1)
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        if sys.excepthook is own_hook:
            return error.with_traceback(frames)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return SystemExit(1)
    return None


def _explain(error: BaseException | None) -> list[str]:
    if error is None or isinstance(error, SystemExit):
        return []
    lines = traceback.format_exception(type(error), error, error.__traceback__)
    traceback.clear_frames(error.__traceback__)
    return "".join(lines).splitlines()


def _fail(error: BaseException, lines: list[str]) -> None:
    """Fails the cell, with Python's traceback in place of IPython's."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None

    def show(*_: object, **__: object) -> None:
        assert shell
        del shell.showtraceback
        shell._showtraceback(type(error), error, lines)

    if shell:
        shell.showtraceback = show
    warnings.filterwarnings("ignore", "To exit: use", module="IPython")
    raise error


def _end_child(error: BaseException | None, lines: list[str]) -> NoReturn:
    """A process that the script forked must not go on as a second kernel."""
    with suppress(ValueError):
        print(*lines, sep="\n", end="\n" if lines else "", file=sys.stderr, flush=True)
    os._exit(error.args[0] if isinstance(error, SystemExit) else int(error is not None))


def run(
    source: bytes, place: bytes, argv: list[bytes], keeps_session: bool, has_input: bool
) -> None:
    namespace = vars(sys.modules["__main__"])
    with ExitStack() as stack:
        path = stack.enter_context(_locate(source, os.fsdecode(place)))
        search = [os.path.dirname(os.path.realpath(path)), *filter(None, sys.path)]
        words = [os.fsdecode(word) for word in argv]
        for change in (
            _lend(vars(sys), argv=words, path=search, excepthook=sys.excepthook),
            _lend(vars(builtins), exit=sys.exit, quit=sys.exit),
            _lend(namespace, __file__=path, __doc__=None, exit=ABSENT, quit=ABSENT, open=ABSENT),
            _outside_event_loop(),
        ):
            stack.enter_context(change)
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            if hasattr(stream, "__dict__") and not hasattr(stream, "buffer"):
                stack.enter_context(_lend(vars(stream), **_file_members(stream, descriptor)))
        stdin = io.TextIOWrapper(io.BufferedReader(_WithheldInput())) if has_input else sys.stdin
        stack.enter_context(_lend(vars(sys), stdin=stdin, stdout=sys.stdout, stderr=sys.stderr))

        ending = _Ending(namespace)
        if not keeps_session:
            hooks = {"register": ending.register, "unregister": ending.unregister}
            stack.enter_context(_lend(vars(atexit), **hooks))
        # The threads of which a fork warns are the kernel's.
        warnings.filterwarnings("ignore", r"This process \(pid=\d+\) is multi-threaded")
        kernel_pid = os.getpid()
        error = _execute(source, path, namespace)
        lines = _explain(error)
        if not keeps_session and not isinstance(error, KeyboardInterrupt):
            ending.run()
        with suppress(ValueError):  # the script may have closed a stream of its own
            sys.stdout.flush()
            sys.stderr.flush()
        if os.getpid() != kernel_pid:
            _end_child(error, lines)
    if error is not None:
        _fail(error, lines)
