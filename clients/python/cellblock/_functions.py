"""Serves the calls that a cell makes to the caller's functions."""

import inspect
import json
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from functools import partial, reduce
from typing import Any

from ._route import Route, given, key_or_new
from ._runtime import Task
from .errors import Conflict, Error, InvalidRequest, NotFound, TooLarge, Unavailable
from .models import Event, Json

Functions = Mapping[str, Callable[..., Any]]
OnProgress = Callable[[str], object]

MAX_RUNNING = 256  # the gateway's limit does not count the calls that a cell has given up on
KEPT_ANSWERS = 64
MAX_DOC_CHARACTERS = 1000
MAX_MESSAGE_CHARACTERS = 4000
MAX_ATTEMPTS = 20
PAUSE_S = 0.25

log = logging.getLogger("cellblock")


class _Hidden:
    def __repr__(self) -> str:
        return "..."


def _signature(function: Callable[..., Any]) -> str | None:
    """Without default values, which may be keys or whatever `functools.partial` was given."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    parameters = [
        each if each.default is each.empty else each.replace(default=_Hidden())
        for each in signature.parameters.values()
    ]
    return str(signature.replace(parameters=parameters))[:MAX_DOC_CHARACTERS]


def describe(functions: Functions | None) -> Json | None:
    """As a request offers them."""
    offer = {}
    for name, function in (functions or {}).items():
        if not callable(function):
            raise TypeError(f"functions[{name!r}] is not callable")
        doc = inspect.getdoc(function.func if isinstance(function, partial) else function)
        doc = doc and doc[:MAX_DOC_CHARACTERS]
        offer[name] = given({"doc": doc, "signature": _signature(function)})
    return offer or None


def _plain(value: Any) -> Any:
    """`json` would turn other keys into strings, and so lose one of 1 and "1"."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("a dict has keys that are not strings")
        return {key: _plain(item) for key, item in value.items()}
    # Others have `tolist` too, but a Series would lose its index, and a time become a number.
    is_numpy = type(value).__module__.partition(".")[0] == "numpy" and hasattr(value, "tolist")
    if is_numpy and value.dtype.kind in "biufUTO":
        return _plain(value.tolist())
    raise TypeError(f"JSON has no {type(value).__name__}")


def _success(name: str, result: Any) -> bytes:
    try:
        return json.dumps({"result": _plain(result)}, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"the result of {name}() cannot be sent as JSON: {error}") from None


def _failure(error: BaseException) -> bytes:
    problem = {"ename": type(error).__name__, "evalue": str(error)[:MAX_MESSAGE_CHARACTERS]}
    return json.dumps({"error": problem}, ensure_ascii=False).encode(errors="replace")


class _Server:
    """For one execution. Each call runs once, though a new stream repeats the unanswered ones."""

    def __init__(self, route: Route, functions: Functions) -> None:
        self._root = route.root()
        self._runtime = route.runtime
        self._functions = dict(functions)
        self._latest = 0
        self._tasks: dict[int, Task] = {}
        self._answers: list[tuple[int, bytes]] = []  # replaced whole, since threads share it
        self._is_over = False

    async def take(self, call: Json) -> None:
        # sessions/ID/executions/ID/calls/N, since a proxy may have changed what comes before.
        route = reduce(Route.__truediv__, call["url"].split("/")[-6:], self._root)
        self._tasks = {id: task for id, task in self._tasks.items() if not task.done()}
        if call["id"] <= self._latest:
            if answer := dict(self._answers).get(call["id"]):
                await self._deliver(route, answer)
        elif len(self._tasks) < MAX_RUNNING:
            self._tasks[call["id"]] = self._runtime.spawn(self._serve(route, call))
        else:
            await self._deliver(route, _failure(RuntimeError(f"{MAX_RUNNING} calls still run")))
        self._latest = max(self._latest, call["id"])

    def stop(self) -> None:
        self._is_over = True
        for task in self._tasks.values():
            task.cancel()

    async def _invoke(self, call: Json) -> Any:
        function = self._functions[call["name"]]
        bound = partial(function, *call["args"], **call["kwargs"])
        is_async = inspect.iscoroutinefunction(function)
        result = bound() if is_async else await self._runtime.call(bound)

        async def settle() -> Any:
            return await result

        return await self._runtime.finish(settle()) if inspect.isawaitable(result) else result

    async def _serve(self, route: Route, call: Json) -> None:
        try:
            answer = _success(call["name"], await self._invoke(call))
        except BaseException as error:  # even SystemExit, since the cell chose the arguments
            if self._is_over or isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            log.debug("%r failed", call["name"], exc_info=True)
            answer = _failure(error)
        self._answers = [*self._answers[1 - KEPT_ANSWERS :], (call["id"], answer)]
        await self._deliver(route, answer)

    async def _deliver(self, route: Route, answer: bytes) -> None:
        try:
            try:
                await self._post(route, answer)
            except (InvalidRequest, TooLarge) as error:
                await self._post(route, _failure(ValueError(error.message)))
        except Error as error:
            log.warning("cannot answer a cell's call: %s", error)

    async def _post(self, route: Route, answer: bytes) -> None:
        headers = {"Content-Type": "application/json"}
        for attempts_left in reversed(range(MAX_ATTEMPTS)):
            try:
                with suppress(Conflict, NotFound):  # nobody waits for it any longer
                    await route.fetch("POST", answer, headers, may_repeat=True)
                return
            except Unavailable:
                if not attempts_left:
                    raise
                await self._runtime.sleep(PAUSE_S)


async def attend(
    route: Route,
    events: AsyncGenerator[Event, None],
    functions: Functions | None,
    on_progress: OnProgress | None = None,
) -> Json:
    """Acts on the events of a stream, and returns what the last one holds."""
    server = _Server(route, functions or {})
    try:
        async with aclosing(events):
            async for event in events:
                if event.name == "call":
                    await server.take(event.data)
                elif event.name == "progress" and on_progress:
                    on_progress(event.data["text"])
        return event.data
    finally:
        server.stop()


async def execute_once(
    route: Route, body: Json, key: str | None, functions: Functions | None
) -> Json:
    """Runs a cell of a session to its end, once, however often the request has to be sent."""
    if not functions:
        return await route.post_once(key, **body)
    body = body | {"functions": describe(functions), "mode": "stream"}
    return await attend(route, route.post_for_events(body, key_or_new(key)), functions)


def serve_in_background(execution: Route, functions: Functions) -> None:
    async def serve() -> None:
        route = (execution / "events").where(calls=True)
        try:
            await attend(route, route.events(None), functions)
        except NotFound:
            pass  # the session was deleted
        except Error as error:
            log.warning("cannot take a cell's calls: %s", error)

    execution.runtime.spawn(serve())
