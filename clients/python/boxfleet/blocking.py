"""The blocking forms. Each call runs its asyncio form on one background loop, so any number of
threads can use one fleet, and so can code that already runs in a loop, such as a notebook's."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from boxfleet.box import AsyncBox
from boxfleet.fleet import AsyncFleet

Inner = TypeVar("Inner")
P = ParamSpec("P")
R = TypeVar("R")
_starting = threading.Lock()


@functools.cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    """By process, since a fork has no threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="boxfleet", daemon=True).start()
    return loop


def _wait(work: Coroutine[Any, Any, R]) -> R:
    with _starting:
        loop = _loop_of(os.getpid())
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


class _Wrapper(Generic[Inner]):
    _inner: Inner


def _blocking(
    method: Callable[Concatenate[Inner, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[_Wrapper[Inner], P], R]:
    @functools.wraps(method)
    def call(self: _Wrapper[Inner], /, *args: P.args, **options: P.kwargs) -> R:
        return _wait(method(self._inner, *args, **options))

    return call


class Box(_Wrapper[AsyncBox]):
    """Leaving `with` deletes it. A relative path starts at its working directory."""

    def __init__(self, inner: AsyncBox) -> None:
        self._inner = inner
        self.id = inner.id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    exec = _blocking(AsyncBox.exec)
    read = _blocking(AsyncBox.read)
    write = _blocking(AsyncBox.write)
    upload = _blocking(AsyncBox.upload)
    download = _blocking(AsyncBox.download)
    patch = _blocking(AsyncBox.patch)
    journal = _blocking(AsyncBox.journal)
    pause = _blocking(AsyncBox.pause)
    resume = _blocking(AsyncBox.resume)
    keep = _blocking(AsyncBox.keep)
    delete = _blocking(AsyncBox.delete)


def _making_a_box(
    method: Callable[Concatenate[AsyncFleet, P], Coroutine[Any, Any, AsyncBox]],
) -> Callable[Concatenate[_Wrapper[AsyncFleet], P], Box]:
    @functools.wraps(method)
    def call(self: _Wrapper[AsyncFleet], /, *args: P.args, **options: P.kwargs) -> Box:
        return Box(_wait(method(self._inner, *args, **options)))

    return call


def _holding(make: Callable[P, Inner]) -> Callable[Concatenate[_Wrapper[Inner], P], None]:
    def initialise(self: _Wrapper[Inner], /, *args: P.args, **options: P.kwargs) -> None:
        self._inner = make(*args, **options)

    return initialise


class Fleet(_Wrapper[AsyncFleet]):
    """Takes what `AsyncFleet` takes. With no scheduler named, it uses the local one."""

    __init__ = _holding(AsyncFleet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def attach(self, id: str) -> Box:
        """A box that was made earlier, maybe by another process."""
        return Box(self._inner.attach(id))

    box = _making_a_box(AsyncFleet.box)
    boxes = _blocking(AsyncFleet.boxes)
    hosts = _blocking(AsyncFleet.hosts)
    submit = _blocking(AsyncFleet.submit)
    results = _blocking(AsyncFleet.results)
    wait = _blocking(AsyncFleet.wait)
    cancel = _blocking(AsyncFleet.cancel)
    close = _blocking(AsyncFleet.close)
