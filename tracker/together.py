"""Following several sources at once. Each has a thread, so that none waits for another's frames or outputs."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from queue import Empty, Queue
from threading import Thread
from typing import TypeVar

from engines.errors import InputError
from tracker.sources import Source
from tracker.sources.several import views_of

Item = TypeVar("Item")

#: Sources that will end are read this many at a time, which bounds memory.
MOST_RECORDINGS = 8


def together(
    sources: list[Source], follow: Callable[[Source], Generator[Item, None, None]], all_at_once: bool = False
) -> Generator[Item | InputError, None, None]:
    """What `follow` gives for each source, as it comes. A source's own failure is given too, and the others go on."""

    def in_turn(views: deque[list[Source]]) -> Generator[Item | InputError, None, None]:
        for source in _taken_from(views):
            try:
                yield from follow(source)
                source.health.outcome = "ended"
            except InputError as error:
                source.health.outcome = "failed"
                yield error

    views = list(views_of(sources).values())
    endless = [view for view in views if all_at_once or view[0].live or view[0].loops]
    recordings = deque(view for view in views if view not in endless)
    queues = [deque([view]) for view in endless] + [recordings] * min(len(recordings), MOST_RECORDINGS)
    return in_turn(queues[0]) if len(queues) == 1 else _merged(list(map(in_turn, queues)), sources)


def _taken_from(views: deque[list[Source]]) -> Iterator[Source]:
    with suppress(IndexError):  # other threads take from it too
        while True:
            yield from views.popleft()


def _merged(streams: list[Generator[Item, None, None]], sources: list[Source]) -> Generator[Item, None, None]:
    """When it is closed, or a stream raises, all of them are closed before it returns."""
    items: Queue[tuple[Item] | BaseException | None] = Queue(len(streams))

    def drain(stream: Generator[Item, None, None]) -> None:
        try:
            with closing(stream):
                for item in stream:
                    items.put((item,))
                    if sources[0].stopped.is_set():
                        break
        except BaseException as error:
            items.put(error)
        finally:
            items.put(None)

    threads = [Thread(target=drain, args=(stream,), name="source", daemon=True) for stream in streams]
    running = len(threads)
    try:
        for thread in threads:
            thread.start()
        while running:
            with suppress(Empty):
                message = items.get(timeout=0.2)  # on Windows, Ctrl-C is heard only between waits
                if isinstance(message, BaseException):
                    raise message
                running -= message is None
                yield from message or ()
    finally:
        for source in sources:
            source.stopped.set()
        late = []
        while any(thread.is_alive() for thread in threads) or not items.empty():
            with suppress(Empty):
                late.append(items.get(timeout=0.02))
        for message in late:
            if isinstance(message, BaseException):  # such as an output that could not be finished
                raise message
