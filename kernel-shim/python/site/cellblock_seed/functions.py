"""Host functions: what a cell's request offers appears in its namespace while it runs.

call_link.py carries the calls, and sessions/executions/host_calls.h has the gateway's side.
"""

from __future__ import annotations

import ast
import asyncio
import builtins
import contextlib
import functools
import inspect
import json
import math
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from cellblock_seed import call_link

_MAX_DEPTH = 100
_ABSENT = object()
# These would end a loop or a generator in silence.
_MISLEADING = (StopIteration, StopAsyncIteration)

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class HostFunctionError(Exception):
    """A call failed. Its class has the name of the error that the host gave."""

    __str__ = Exception.__str__  # KeyError would quote the message

    def __reduce__(self) -> tuple[Any, ...]:
        return _error, (type(self).__name__, str(self))


@functools.lru_cache(maxsize=256)
def _error_class(name: str) -> type[HostFunctionError]:
    usual = getattr(builtins, name, None)
    if isinstance(usual, type) and issubclass(usual, Exception):
        for base in usual.__mro__:
            if base is Exception or base in _MISLEADING:
                break
            with contextlib.suppress(TypeError):  # it needs more than a message
                base("")
                return type(name, (HostFunctionError, base), {"__module__": __name__})
    return type(name, (HostFunctionError,), {"__module__": __name__})


def _error(name: str, message: str) -> HostFunctionError:
    return _error_class(name if name.isidentifier() else "HostFunctionError")(message)


def _plain(value: Any, depth: int = 0) -> Any:
    """Refuses what JSON would change without saying so."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"JSON has no {value}")
        return value
    if depth > _MAX_DEPTH:
        raise ValueError(f"it contains itself, or has over {_MAX_DEPTH} levels")
    if isinstance(value, (list, tuple)):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"JSON's keys are str, not {type(key).__name__}")
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    dtype = getattr(value, "dtype", None) if type(value).__module__ == "numpy" else None
    if getattr(dtype, "kind", None) in ("b", "i", "u", "f", "U"):
        return _plain(value.tolist(), depth + 1)
    raise TypeError(f"JSON has no {type(value).__name__}")


def _write_arguments(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bytes:
    """The members of the call's object, but for its id."""
    try:
        text = _encode({"name": name, "args": _plain(arguments), "kwargs": _plain(keywords)})
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"an argument of the host function {name}() cannot be sent: {error}") from None
    return text[1:-1].encode(errors="backslashreplace")  # which is JSON's form of a surrogate


def _read_answer(answer: bytes) -> Any:
    __tracebackhide__ = True
    content = json.loads(answer)
    if "error" in content:
        raise _error(content["error"]["ename"], content["error"]["evalue"])
    return content["result"]


class _Shown(str):
    """Source text that stands for a default or an annotation."""

    __repr__ = str.__str__


def _parse_signature(text: str) -> inspect.Signature | None:
    def shown(node: ast.expr | None) -> Any:
        return _Shown(ast.unparse(node)) if node else inspect.Parameter.empty

    kind = inspect.Parameter
    try:
        definition: Any = ast.parse(f"def f{text}: pass").body[0]
        given = definition.args
        places: list[Any] = [(each, kind.POSITIONAL_ONLY) for each in given.posonlyargs]
        places += [(each, kind.POSITIONAL_OR_KEYWORD) for each in given.args]
        defaults = [None] * (len(places) - len(given.defaults)) + given.defaults
        rows: list[Any] = [(*place, default) for place, default in zip(places, defaults)]
        rows.append((given.vararg, kind.VAR_POSITIONAL, None))
        rows += [(k, kind.KEYWORD_ONLY, d) for k, d in zip(given.kwonlyargs, given.kw_defaults)]
        rows.append((given.kwarg, kind.VAR_KEYWORD, None))
        parameters = [
            kind(each.arg, how, default=shown(default), annotation=shown(each.annotation))
            for each, how, default in rows
            if each
        ]
        return inspect.Signature(parameters, return_annotation=shown(definition.returns))
    except (SyntaxError, ValueError, RecursionError):
        return None


class Function:
    """It holds only a name, so one that a cell keeps can be saved, and works in each later cell
    that is offered a function of that name."""

    Error = HostFunctionError

    def __init__(self, name: str, doc: str | None = None, signature: str | None = None) -> None:
        self.__name__ = self.__qualname__ = name
        self.__doc__ = doc or "A function that runs on the host."
        self._signature = signature

    @property
    def __signature__(self) -> inspect.Signature | None:
        return _parse_signature(self._signature) if self._signature else None

    def __get__(self, *_: object) -> Function:
        return self  # with this method, help() and inspect take it for a function

    def __repr__(self) -> str:
        return f"<host function {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.__name__, self.__doc__, self._signature)

    def _prepare(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], done: Callable[[bytes], Any]
    ) -> tuple[call_link.Link, call_link.Call]:
        __tracebackhide__ = True
        name, offer = self.__name__, _offer
        if not offer or name not in offer.functions:
            raise _error("NotOffered", f"the running cell was not offered the function {name}()")
        if offer.pid != os.getpid():
            raise _error("NotOffered", f"only the kernel's threads can call {name}(), not a child")
        members = _write_arguments(name, arguments, keywords)
        if len(members) > offer.max_bytes:
            raise ValueError(
                f"the arguments of the host function {name}() are {len(members):,} bytes of JSON, "
                f"and the limit is {offer.max_bytes:,}; pass a file's path instead"
            )
        return offer.link, call_link.Call(members, done)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # no interrupt can leave it locked
        link, call = self._prepare(arguments, keywords, answers.put)
        try:
            link.begin(call)
            answer = answers.get()
        except BaseException:
            link.withdraw(call)
            raise
        return _read_answer(answer)

    async def aio(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The same call, which lets other tasks run meanwhile."""
        __tracebackhide__ = True
        loop = asyncio.get_running_loop()
        future: asyncio.Future[bytes] = loop.create_future()

        def settle(answer: bytes) -> None:
            if not future.done():
                future.set_result(answer)

        def pass_on(answer: bytes) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(settle, answer)

        link, call = self._prepare(arguments, keywords, pass_on)
        try:
            link.begin(call)
            answer = await future
        except BaseException:
            link.withdraw(call)
            raise
        return _read_answer(answer)


class _Offer:
    def __init__(self, kernel: Any, header: dict[str, Any], terms: dict[str, Any]) -> None:
        self.functions = {
            name: Function(name, about.get("doc"), about.get("signature"))
            for name, about in terms["offered"].items()
        }
        self.max_bytes: int = terms["max_bytes"]
        self.pid, self.thread = os.getpid(), threading.get_ident()
        self.link = call_link.Link(kernel, header)
        self._namespace: dict[str, Any] = kernel.shell.user_ns
        self._covered = {name: self._namespace.get(name, _ABSENT) for name in self.functions}

    def open(self) -> None:
        self.link.open()
        self._namespace.update(self.functions)

    def close(self) -> None:
        for name, function in self.functions.items():
            if self._namespace.get(name) is not function:
                continue  # the cell has given the name another use
            if self._covered[name] is _ABSENT:
                del self._namespace[name]
            else:
                self._namespace[name] = self._covered[name]
        if self.pid == os.getpid():
            self.link.close()


_offer: _Offer | None = None


def begin_cell(kernel: Any, header: dict[str, Any], terms: dict[str, Any]) -> None:
    global _offer
    _offer = _Offer(kernel, header, terms)
    _offer.open()


def end_cell() -> None:
    """A subshell's cells, which run in other threads, leave the offer as it is."""
    global _offer
    if _offer and _offer.thread == threading.get_ident():
        _offer.close()
        _offer = None
