"""The web page of `--show`. A browser asks for frames when it is ready for them, so a slow one only sees fewer."""

import json
import math
from functools import lru_cache, partial
from pathlib import Path

import cv2

from tracker.sinks import Shot
from tracker.sinks.board import Board
from tracker.sinks.web_server import NOT_FOUND, Reply, Routes

#: Pictures are reduced until a row of the grid is no more than this many pixels.
LONGEST_SIDE = 1920


def page_routes(board: Board) -> Routes:
    side, views = LONGEST_SIDE / math.ceil(math.sqrt(len(board.views))), dict(enumerate(board.views))
    encoded = lru_cache(len(views))(partial(_jpeg, side))

    def frame(query: str) -> Reply:
        view = views.get(int(query) if query.isdecimal() else 0)
        return Reply("image/jpeg", encoded(view.shot)) if view and view.shot else NOT_FOUND

    return {
        "/": partial(_file, "index.html", "text/html"),
        "/page.js": partial(_file, "page.js", "text/javascript"),
        "/status": lambda _: _json([board.status(view) for view in board.views]),
        "/counts": lambda total: _json(board.counts(total)),
        "/frame.jpg": frame,
    }


def _file(name: str, kind: str, _: str) -> Reply:
    return Reply(f"{kind}; charset=utf-8", (Path(__file__).parent / "web" / name).read_bytes())


def _json(value: object) -> Reply:
    return Reply("application/json", json.dumps(value).encode())


def _jpeg(longest_side: float, shot: Shot) -> bytes:
    picture = shot.overlay()
    if (scale := longest_side / max(picture.shape)) < 1:
        picture = cv2.resize(picture, None, fx=scale, fy=scale)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
