"""`/metrics` for Prometheus, and `/healthz`."""

import json
from collections.abc import Iterator
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tracker.sinks import Shot
from tracker.sinks.board import Board
from tracker.sinks.web_server import Reply, Routes
from tracker.sources import Source

LATENCY_BUCKETS = (0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5)
#: The metric for each figure of a source's status.
_METRICS = {
    "up": (GaugeMetricFamily, "up", "Whether frames are coming."),
    "fps": (GaugeMetricFamily, "frames_per_second", "Frames tracked, over the last two seconds."),
    "tracks": (GaugeMetricFamily, "people", "People in the last frame."),
    "frames": (CounterMetricFamily, "frames", "Frames tracked."),
    "dropped": (CounterMetricFamily, "dropped_frames", "Frames that came too fast to be tracked."),
    "reconnects": (CounterMetricFamily, "reconnects", "Times that the source has come back."),
}


class Monitor(Collector):
    def __init__(self, board: Board) -> None:
        self._board, self._registry = board, CollectorRegistry()
        about = "From a frame's arrival until the outputs have it."
        latency = Histogram("posestream_latency_seconds", about, ["source"], registry=None, buckets=LATENCY_BUCKETS)
        self._latency = {view: latency.labels(view.label) for view in board.views}
        for collector in (self, latency, ProcessCollector(registry=None)):
            self._registry.register(collector)
        self.routes: Routes = {"/metrics": self._metrics, "/healthz": self._health}

    def post(self, source: Source, shot: Shot) -> None:
        self._latency[self._board.view_of[source]].observe(self._board.post(source, shot))

    def collect(self) -> Iterator[Metric]:
        statuses = {view.label: self._board.status(view) for view in self._board.views}
        for figure, (kind, name, about) in _METRICS.items():
            metric = kind(f"posestream_{name}", about, labels=["source"])
            for label, status in statuses.items():
                metric.add_metric([label], status["state"] == "running" if figure == "up" else status[figure])
            yield metric

    def _metrics(self, _: str) -> Reply:
        return Reply("text/plain; version=0.0.4; charset=utf-8", generate_latest(self._registry))

    def _health(self, _: str) -> Reply:
        statuses = {view.label: self._board.status(view) for view in self._board.views}
        healthy = all(status["state"] in ("running", "ended") for status in statuses.values())
        body = json.dumps({"healthy": healthy, "sources": statuses}).encode()
        return Reply("application/json", body, HTTPStatus.OK if healthy else HTTPStatus.SERVICE_UNAVAILABLE)
