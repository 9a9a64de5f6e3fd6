"""One JSON record for each frame."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tracker.result import Result
from tracker.sinks import Draw, Write


@contextmanager
def json_lines(path: Path | None) -> Iterator[Write]:
    """Write to a file, or to standard output. Every record is flushed whole."""
    with path.open("w", encoding="ascii", newline="\n") if path else nullcontext(sys.stdout) as file:

        def write(result: Result, draw: Draw) -> None:
            file.write(json.dumps(result.to_dict(), separators=(",", ":")) + "\n")
            file.flush()

        yield write
