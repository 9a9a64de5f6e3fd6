"""The servers of a run: the page, the metrics and RTSP."""

import logging
from contextlib import ExitStack, nullcontext
from functools import partial

from tracker.sinks import Write
from tracker.sinks.addresses import Address
from tracker.sinks.output import Output
from tracker.sources import Source
from tracker.sources.several import views_of

log = logging.getLogger("posestream")

PAGE_PORT, METRICS_PORT, RTSP_PORT = 8480, 9480, 8554


def serve_web(sources: list[Source], page: Address | None, metrics: Address | None, stack: ExitStack) -> list[Output]:
    """The page's server gives the metrics too; theirs gives no pictures. Both stop with `stack`."""
    if not (page or metrics):
        return []
    from tracker.sinks import board, monitoring, web_server  # slow to import
    from tracker.sinks.page import page_routes

    monitor = monitoring.Monitor(shown := board.Board(sources))
    if page:
        serving = web_server.serving(page, monitor.routes | page_routes(shown))
        log.info("Watch at http://%s/", stack.enter_context(serving))
    if metrics:
        log.info("Metrics at http://%s/metrics", stack.enter_context(web_server.serving(metrics, monitor.routes)))
    return [_output("the page", [source], partial(monitor.post, source), page is not None) for source in sources]


def serve_rtsp(sources: list[Source], address: Address | None, stack: ExitStack) -> list[Output]:
    if not address:
        return []
    from tracker.sinks.rtsp_server import rtsp_server

    views = views_of(sources)
    sinks = stack.enter_context(rtsp_server(address, list(views) if len(views) > 1 else ["overlay"]))
    return [_output("the RTSP server", *served, True) for served in zip(views.values(), sinks, strict=True)]


def _output(name: str, sources: list[Source], write: Write, live: bool) -> Output:
    return Output(name, sources, lambda: nullcontext(write), live=live)
