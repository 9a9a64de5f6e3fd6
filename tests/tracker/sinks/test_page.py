"""The page of `--show`, in Chromium."""

import re
import shutil
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import cv2
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.rig import free_port
from tests.tracker.conftest import need

NAME = "<img src=x onerror=document.title=1>.mp4"
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture
def shown(start, clips, tmp_path):
    port = free_port()
    run = start(shutil.copy(clips["wide"], tmp_path / NAME), "--loop", "--show-at", port)
    run.wait_for_frames(1)
    return run, port


@pytest.fixture
def browser_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=QUIET.split())
        yield browser.new_page(viewport={"width": 900, "height": 560})
        browser.close()


def test_the_page_shows_moving_video_and_figures_and_other_sites_see_neither(shown, browser_page, stack):
    (run, port), page = shown, browser_page
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator(".state")).to_have_text("running")
    expect(page.locator(".source")).to_contain_text(NAME)
    for figure, form in {"fps": r"[1-9]\d*\.\d", "latency": r"\d+ ms", "dropped": "0", "tracks": "[12]"}.items():
        expect(page.locator(f".{figure}")).to_have_text(re.compile(f"^{form}$"))
    expect(page.locator("canvas")).to_have_attribute("width", "640")
    before = page.locator("canvas").screenshot()
    run.wait_for_frames(10)
    after = page.locator("canvas").screenshot()
    assert before != after and cv2.imdecode(np.frombuffer(after, np.uint8), cv2.IMREAD_COLOR).std() > 30
    assert page.title() == "posestream"

    other = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), OtherSite))
    Thread(target=other.serve_forever, args=(0.05,)).start()
    stack.callback(other.shutdown)
    stranger = page.context.browser.new_page()
    stranger.goto(f"http://127.0.0.1:{other.server_port}/")
    tries = """async (url) => {
        const image = Object.assign(new Image(), {src: url + "frame.jpg"});
        const reads = [image.decode(), fetch(url + "status"), fetch(url, {mode: "no-cors"})];
        return (await Promise.allSettled(reads)).map((result) => result.status);
    }"""
    assert stranger.evaluate(tries, page.url) == ["rejected"] * 3

    run.interrupt()
    expect(page.locator(".state")).to_have_text("ended")


def test_several_sources_make_a_grid_in_which_a_dead_one_holds_up_none(start, clips, browser_page):
    port, videos = free_port(), [clips["wide"], clips["tall"]]
    run = start(*videos, "missing.mp4", "--loop", "--show-at", port)
    run.wait_for_frames(1)
    browser_page.goto(f"http://127.0.0.1:{port}/")
    expect(browser_page.locator(".state")).to_have_text(["running", "running", "failed"])
    expect(browser_page.locator(".source")).to_have_text([*map(str, videos), "missing.mp4"])
    first, second, third = browser_page.locator("canvas").all()
    for canvas, width in ((first, "640"), (second, "240")):
        expect(canvas).to_have_attribute("width", width)
        before = canvas.screenshot()
        run.wait_for_frames(20)
        assert canvas.screenshot() != before
    assert first.bounding_box()["x"] == third.bounding_box()["x"] < second.bounding_box()["x"]
    run.interrupt()


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_it_listens_on_loopback_and_checks_host_and_origin(shown, start):
    run, port = shown

    def status(path, **headers):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        with connection.getresponse() as reply:
            return reply.status

    assert [socket.laddr.ip for socket in psutil.Process(run.pid).net_connections()] == ["127.0.0.1"]
    for path in ("/", "/frame.jpg", "/status", "/metrics", "/healthz"):
        assert status(path) == status(path, Host=f"localhost:{port}") == 200
        assert status(path, Host=f"rebound.example:{port}") == status(path, Host="[") == 403
        assert status(path, Origin="http://other.example") == status(path, Sec_Fetch_Site="same-site") == 403
    assert status("/../page.py") == 404


def test_a_port_in_use_is_one_line(shown, posestream, clips):
    done = posestream("track", clips["wide"], "--show-at", shown[1], status=1)
    assert done.stderr == f"error: cannot listen at 127.0.0.1:{shown[1]}: Address already in use\n"
