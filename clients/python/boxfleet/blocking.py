"""The blocking forms. Each call runs its asyncio form on one background loop, so any number of
threads can use one fleet, and so can code that already runs in a loop, such as a notebook's."""

import asyncio
import concurrent.futures
import functools
import inspect
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

from boxfleet.box import AsyncBox, OnOutput
from boxfleet.errors import BadRequest
from boxfleet.fleet import AsyncFleet
from boxfleet.ports import AsyncForward
from boxfleet.process import AsyncProcess
from boxfleet.shell import AsyncShell

Inner = TypeVar("Inner")
P = ParamSpec("P")
R = TypeVar("R")
Wrapped = TypeVar("Wrapped")


class _Background:
    """This process's loop, which starts with the first call."""

    def __init__(self) -> None:
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        """A fork has no threads, and may have copied the lock while it was held."""
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    def start(self, work: Coroutine[Any, Any, R]) -> concurrent.futures.Future[R]:
        if threading.current_thread() is self._thread:
            work.close()
            raise BadRequest(
                "a blocking call cannot be made from an async on_output; make the callback a "
                "plain function, or use AsyncFleet"
            )
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(
                    target=self._loop.run_forever, name="boxfleet", daemon=True
                )
                self._thread.start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)


_background = _Background()


class _Caller:
    """The thread that waits for one call. It runs the call's `on_output` meanwhile, which can
    therefore block, or make calls of its own, without stopping the loop."""

    def __init__(self) -> None:
        self._callbacks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def relay(self, on_output: OnOutput) -> OnOutput:
        async def relayed(name: str, piece: bytes) -> None:
            done: concurrent.futures.Future[object] = concurrent.futures.Future()
            self._callbacks.put(lambda: done.set_result(on_output(name, piece)))
            returned = await asyncio.wrap_future(done)
            if inspect.isawaitable(returned):
                await returned

        return relayed

    def wait(self, work: Coroutine[Any, Any, R]) -> R:
        future = _background.start(work)
        future.add_done_callback(lambda _: self._callbacks.put(None))
        try:
            while callback := self._callbacks.get():
                callback()
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, or an error of on_output


class _Wrapper(Generic[Inner]):
    _inner: Inner


def _blocking(
    method: Callable[Concatenate[Inner, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[_Wrapper[Inner], P], R]:
    @functools.wraps(method)
    def call(self: _Wrapper[Inner], /, *args: P.args, **options: P.kwargs) -> R:
        caller = _Caller()
        if on_output := options.get("on_output"):
            options["on_output"] = caller.relay(cast(OnOutput, on_output))
        return caller.wait(method(self._inner, *args, **options))

    return call


def _wrapping(
    method: Callable[Concatenate[Inner, P], Coroutine[Any, Any, R]], wrap: Callable[[R], Wrapped]
) -> Callable[Concatenate[_Wrapper[Inner], P], Wrapped]:
    @functools.wraps(method)
    def call(self: _Wrapper[Inner], /, *args: P.args, **options: P.kwargs) -> Wrapped:
        return wrap(_Caller().wait(method(self._inner, *args, **options)))

    return call


def _iterating(
    method: Callable[Concatenate[Inner, P], AsyncGenerator[R, None]],
) -> Callable[Concatenate[_Wrapper[Inner], P], Generator[R, None, None]]:
    @functools.wraps(method)
    def call(
        self: _Wrapper[Inner], /, *args: P.args, **options: P.kwargs
    ) -> Generator[R, None, None]:
        items = method(self._inner, *args, **options)
        steps: list[asyncio.Task[Any]] = []

        async def step() -> list[R]:
            steps[:] = [cast(asyncio.Task[Any], asyncio.current_task())]
            async for item in items:
                return [item]
            return []

        async def finish() -> None:
            await asyncio.gather(*steps, return_exceptions=True)  # one that Ctrl-C has cancelled
            await items.aclose()

        try:
            while found := _Caller().wait(step()):
                yield found[0]
        finally:
            if not sys.is_finalizing():  # the loop's thread has stopped by then
                _Caller().wait(finish())

    return call


class _Closing(_Wrapper[Inner]):
    """Leaving `with` does what leaving `async with` does."""

    def __init__(self, inner: Inner) -> None:
        self._inner = inner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _Caller().wait(cast(Any, self._inner).__aexit__())


class Process(_Closing[AsyncProcess]):
    write = _blocking(AsyncProcess.write)
    close_stdin = _blocking(AsyncProcess.close_stdin)
    read = _blocking(AsyncProcess.read)
    poll = _blocking(AsyncProcess.poll)
    wait = _blocking(AsyncProcess.wait)
    send_signal = _blocking(AsyncProcess.send_signal)
    kill = _blocking(AsyncProcess.kill)
    resize = _blocking(AsyncProcess.resize)


class Shell(_Closing[AsyncShell]):
    run = _blocking(AsyncShell.run)
    close = _blocking(AsyncShell.close)


class Forward(_Closing[AsyncForward]):
    def __init__(self, inner: AsyncForward) -> None:
        super().__init__(inner)
        self.port, self.url = inner.port, inner.url

    close = _blocking(AsyncForward.close)


def _boxes(forks: list[AsyncBox]) -> list["Box"]:
    return [Box(fork) for fork in forks]


class Box(_Closing[AsyncBox]):
    """Leaving `with` deletes it. A relative path starts at its working directory."""

    def __init__(self, inner: AsyncBox) -> None:
        super().__init__(inner)
        self.id = inner.id

    @property
    def instruction(self) -> str:
        if self._inner._instruction is None:
            self.refresh()
        return self._inner.instruction

    refresh = _blocking(AsyncBox.refresh)
    exec = _blocking(AsyncBox.exec)
    start = _wrapping(AsyncBox.start, Process)
    shell = _wrapping(AsyncBox.shell, Shell)
    forward = _wrapping(AsyncBox.forward, Forward)
    snapshot = _blocking(AsyncBox.snapshot)
    fork = _wrapping(AsyncBox.fork, _boxes)
    verify = _blocking(AsyncBox.verify)
    listdir = _blocking(AsyncBox.listdir)
    stat = _blocking(AsyncBox.stat)
    remove = _blocking(AsyncBox.remove)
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

    box = _wrapping(AsyncFleet.box, Box)
    task = _wrapping(AsyncFleet.task, Box)
    rollouts = _iterating(AsyncFleet.rollouts)
    snapshots = _blocking(AsyncFleet.snapshots)
    delete_snapshot = _blocking(AsyncFleet.delete_snapshot)
    boxes = _blocking(AsyncFleet.boxes)
    hosts = _blocking(AsyncFleet.hosts)
    submit = _blocking(AsyncFleet.submit)
    results = _blocking(AsyncFleet.results)
    wait = _blocking(AsyncFleet.wait)
    cancel = _blocking(AsyncFleet.cancel)
    close = _blocking(AsyncFleet.close)
