"""Makes the blocking classes out of the asynchronous ones.

Every call is written once, as a coroutine. Beneath a `Client`, all that it awaits blocks in place
of suspending, so it runs to its end in one step, on the caller's thread and with no event loop.
"""

import functools
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

Method = Callable[Concatenate[Any, P], T]


def run(work: Coroutine[Any, Any, T]) -> T:
    # A loop that runs on this thread would take the generators for its own, and close them.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        work.close()
        sys.set_asyncgen_hooks(*hooks)
    raise TypeError("this needs an event loop, and so an AsyncClient")


def iterate(items: AsyncIterator[T]) -> Generator[T, None, None]:
    async def step() -> tuple[T, ...]:
        try:
            return (await anext(items),)
        except StopAsyncIteration:
            return ()

    async def close() -> None:
        if aclose := getattr(items, "aclose", None):
            await aclose()

    try:
        while found := run(step()):
            yield found[0]
    finally:
        run(close())


class Blocking(Generic[T]):
    """Stands in front of an asynchronous object, whose calls it names with the functions below."""

    def __init__(self, inner: T) -> None:
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner).replace("<Async", "<", 1)


def wrapping(method: Method[P, T], wrap: Callable[[T], U]) -> Method[P, U]:
    """The method of the object behind, with `wrap` applied to what it returns."""

    def call(self: Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> U:
        return wrap(method(self._inner, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def blocking(method: Method[P, Coroutine[Any, Any, T]]) -> Method[P, T]:
    return wrapping(method, run)


def blocking_as(method: Method[P, Coroutine[Any, Any, T]], wrap: Callable[[T], U]) -> Method[P, U]:
    return wrapping(method, lambda work: wrap(run(work)))


def iterating(method: Method[P, AsyncIterator[T]]) -> Method[P, Generator[T, None, None]]:
    return wrapping(method, iterate)
