"""One JSON record for each frame."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tracker.poses import Result


@contextmanager
def json_lines(path: Path | None) -> Iterator[Callable[[Result], None]]:
    """Write to a file, or to standard output. Every record is flushed whole."""
    with path.open("w", encoding="ascii", newline="\n") if path else nullcontext(sys.stdout) as file:

        def write(result: Result) -> None:
            file.write(json.dumps(result.to_dict(), separators=(",", ":")) + "\n")
            file.flush()

        yield write
