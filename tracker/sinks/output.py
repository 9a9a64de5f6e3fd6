"""One output of a run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from engines.errors import PosestreamError
from tracker.sinks import Shot, Write
from tracker.sources import Source

STANDARD_OUTPUT = "standard output"


@dataclass
class Output:
    """Opens at its first result, so that an input which gives none leaves no file behind. Threads take turns."""

    name: str
    sources: list[Source]
    connect: Callable[[], AbstractContextManager[Write]]
    files: list[Path] = field(default_factory=list)
    #: Whether someone watches it as it comes, so that a file must play at its own speed.
    live: bool = False
    _write: Write | None = None
    _opened: ExitStack = field(default_factory=ExitStack)
    _turn: Lock = field(default_factory=Lock)

    def write(self, shot: Shot) -> None:
        with self._turn, self._blamed():
            if self._write is None:
                for folder in {file.parent for file in self.files}:
                    folder.mkdir(parents=True, exist_ok=True)
                self._write = self._opened.enter_context(self.connect())
            self._write(shot)

    def close(self) -> None:
        with self._turn, self._blamed():
            self._opened.close()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise PosestreamError(f"{self.name}: cannot be written: {error.strerror}") from error
