"""Tasks and threads: running things together, off the event loop, in the background, or from sync code."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import contextvars
import functools
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar

from legato._forks import at_fork

T = TypeVar("T")
log = logging.getLogger("legato")

_EXIT_GRACE_SECONDS = 30
_MAX_THREADS = 512  # asyncio's own pool has only a handful, which a few slow tools would fill.
_MAX_RESTARTS = 3
_background: set[asyncio.Task[None]] = set()
_idle_loops: list[asyncio.AbstractEventLoop] = []


async def maybe_await(value: T | Awaitable[T]) -> T:
    """The result of a user's function that may be sync or async."""
    return await value if isawaitable(value) else value


def is_async(function: Callable[..., object]) -> bool:
    """Whether `function`, or the `__call__` of a callable object, is a coroutine function."""
    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


@functools.cache
def _thread_pool(name: str) -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(_MAX_THREADS, name)


def in_thread_pool(pool: str, function: Callable[[], T]) -> asyncio.Future[T]:
    """Run a blocking function in the thread pool of this name, with the caller's context variables."""
    context = contextvars.copy_context()

    def call() -> T:
        try:
            return context.run(function)
        except StopIteration as error:  # An asyncio future cannot hold this exception, and would never finish.
            raise RuntimeError("the function raised StopIteration") from error
        except SystemExit as error:  # As argparse raises for bad arguments. It would end every run on the event loop.
            raise RuntimeError(f"the function called sys.exit({error.code!r})") from error

    return asyncio.get_running_loop().run_in_executor(_thread_pool(pool), call)


def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> asyncio.Future[T]:
    """Run a blocking function off the event loop, with the caller's context variables."""
    return in_thread_pool("legato", functools.partial(function, *args, **kwargs))


async def call_off_loop(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that is async, or sync and may block."""
    if is_async(function):
        return await function(*args, **kwargs)
    return await maybe_await(await in_thread(function, *args, **kwargs))


async def wait_until_done(*tasks: asyncio.Future[Any]) -> None:
    """Wait until the tasks have ended, even if the current task is cancelled. Its cancellation is raised then."""
    cancelled = None
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as error:
            cancelled = error
    for task in tasks:
        if not task.cancelled():
            task.exception()  # Stops asyncio from logging the exception as never retrieved.
    if cancelled:
        raise cancelled


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish `work` before a cancellation takes effect."""
    task = asyncio.ensure_future(work)
    await wait_until_done(task)
    return task.result()


async def run_to_completion(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Finish `work` before a cancellation takes effect, even while the event loop is being shut down.

    `asyncio.run` ends by cancelling every task, shielded tasks too. `work` is then started again, so it has to be
    safe to repeat.
    """
    cancellation = None
    for _ in range(_MAX_RESTARTS):
        task = asyncio.create_task(work())
        try:
            await wait_until_done(task)
        except asyncio.CancelledError as error:
            cancellation = error
        if not task.cancelled():
            break
    if cancellation:
        raise cancellation
    return task.result()


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]], limit: int) -> None:
    """Start `work` on the items in order, `limit` at a time. The first failure cancels the rest and is raised."""
    queue = iter(items)
    failed = False

    async def worker() -> None:
        nonlocal failed
        try:
            for item in queue:
                await work(item)
                if failed:
                    return
        except BaseException:
            failed = True
            raise

    if limit <= 1:
        return await worker()
    tasks = [asyncio.create_task(worker()) for _ in range(limit)]
    try:
        await asyncio.gather(*tasks)
    finally:
        failed = True
        for task in tasks:
            task.cancel()
        await wait_until_done(*tasks)


def in_background(work: Callable[[], Awaitable[object]], what: str) -> None:
    """Start work that outlives its caller. A failure is logged."""

    async def logged() -> None:
        try:
            await work()
        except Exception:
            log.exception("%s failed", what)

    task = asyncio.create_task(logged())
    _background.add(task)
    task.add_done_callback(_background.discard)


async def wait_for_background() -> None:
    """Wait for the scorers and observers that finished runs have started on this event loop."""
    loop = asyncio.get_running_loop()
    while tasks := [task for task in _background.copy() if task.get_loop() is loop and not task.done()]:
        await asyncio.wait(tasks)


def start_loop(name: str) -> asyncio.AbstractEventLoop:
    """A new event loop, running in a thread that does not keep the program alive."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # A task that raises one of these also stops its loop. Whoever waits for the loop's tasks would hang.
            with suppress(SystemExit, KeyboardInterrupt):
                return loop.run_forever()

    threading.Thread(target=run, name=name, daemon=True).start()
    return loop


def at_exit(hook: Callable[[], object]) -> None:
    """Run `hook` as the program ends, while threads can still be started."""
    # Python has no public hook for that moment. By the time that `atexit` hooks run, every thread pool refuses work,
    # including the one in which asyncio looks up host names, so a scorer could no longer reach its model.
    # Hooks run in reverse order. Loading the pools' module first registers the hook that stops them before this one.
    concurrent.futures.ThreadPoolExecutor  # noqa: B018
    getattr(threading, "_register_atexit", atexit.register)(hook)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code, even from inside a running loop.

    Each call borrows a loop of its own, in its own thread: calls cannot block or deadlock each other, and
    connections and background work outlive the call.
    """
    try:
        loop = _idle_loops.pop()
    except IndexError:
        loop = start_loop("legato-sync")
    ended = threading.Event()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(lambda _: ended.set())

    def cancel() -> None:
        if tasks:
            tasks[0].cancel()
        else:  # The interrupt came before `start` was scheduled.
            work.close()
            ended.set()

    try:
        loop.call_soon_threadsafe(start)  # The task inherits the caller's context variables.
        ended.wait()
    except BaseException:  # Ctrl-C
        loop.call_soon_threadsafe(cancel)
        ended.wait()
        raise
    finally:
        _idle_loops.append(loop)
    return tasks[0].result()


def _finish_sync_loops() -> None:
    async def finish() -> None:
        await wait_for_background()
        await asyncio.get_running_loop().shutdown_asyncgens()

    ending = [asyncio.run_coroutine_threadsafe(finish(), loop) for loop in _idle_loops]
    concurrent.futures.wait(ending, _EXIT_GRACE_SECONDS)


def _forget_threads() -> None:
    _idle_loops.clear()
    _thread_pool.cache_clear()


at_exit(_finish_sync_loops)
at_fork(after_in_child=_forget_threads)
