"""The newest shot of each source, and its figures, for the page and for monitoring."""

from collections import deque
from threading import Condition
from time import monotonic
from typing import Any

from tracker.sinks import Shot
from tracker.sources import Source
from tracker.sources.several import views_of

#: The frame rate and latency are over this many seconds.
WINDOW = 2.0


class View:
    """One source, or all the photos."""

    def __init__(self, label: str, sources: list[Source]) -> None:
        self.label, self.sources, self.frames = label, sources, 0
        self.shot: Shot | None = None
        self.recent: deque[tuple[float, float]] = deque(maxlen=2000)  # when each was posted, and its latency

    @property
    def state(self) -> str:
        outcomes = {source.health.outcome for source in self.sources}
        if "" not in outcomes:
            return "failed" if "failed" in outcomes else "ended"
        if self.shot is None:
            return "starting"
        return "reconnecting" if self.sources[0].live and not self.sources[0].health.connected else "running"


class Board:
    def __init__(self, sources: list[Source]) -> None:
        self.views, self._changed = [View(*view) for view in views_of(sources).items()], Condition()
        self.view_of = {source: view for view in self.views for source in view.sources}

    def post(self, source: Source, shot: Shot) -> float:
        """Returns the seconds since the frame arrived."""
        with self._changed:
            view, now = self.view_of[source], monotonic()
            view.shot, view.frames = shot, view.frames + 1
            view.recent.append((now, now - shot.frame.arrived))
            self._changed.notify_all()
        return now - shot.frame.arrived

    def counts(self, known_total: str) -> list[int]:
        """How many shots each view has had. Waits a while for their total to differ from the one that is known."""
        with self._changed:
            self._changed.wait_for(lambda: str(sum(view.frames for view in self.views)) != known_total, 1)
            return [view.frames for view in self.views]

    def status(self, view: View) -> dict[str, Any]:
        with self._changed:
            now, shot = monotonic(), view.shot
            recent = [entry for entry in view.recent if entry[0] > now - WINDOW]
        return {
            "source": shot.result.source if shot else view.sources[0].name,
            "state": view.state,
            "frames": view.frames,
            "fps": round((len(recent) - 1) / (now - recent[0][0] + 1e-6), 2) if recent else 0,
            "latency_ms": round(1000 * sum(latency for _, latency in recent) / len(recent), 1) if recent else None,
            "dropped": view.sources[0].health.dropped,
            "reconnects": view.sources[0].health.reconnects,
            "tracks": len(shot.result.ids) if shot else 0,
        }
