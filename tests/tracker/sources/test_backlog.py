"""Which live frames are dropped."""

import time
from threading import Event

import av
import numpy as np
import pytest

from tracker.sources import receiver
from tracker.sources.backlog import MOST_WAITING, Arrival, Backlog
from tracker.sources.frames import USUAL_RATE, Health, Sound


def put(backlog, count, age=0.0):
    for index in range(count):
        sound = [Sound(0.0, np.zeros((2, 1600)))]
        backlog.put(Arrival(None, time.monotonic() - age, None, USUAL_RATE, sound, index=index, time=index / 30))
    backlog.close()


def test_a_reader_that_keeps_up_loses_nothing_to_a_burst():
    put(backlog := Backlog(Health(), Event()), 5)
    assert [arrival.index for arrival in iter(backlog.take, None)] == [0, 1, 2, 3, 4]


def test_old_frames_give_way_to_the_newest_which_keeps_their_sound():
    put(backlog := Backlog(health := Health(), Event()), 3 * MOST_WAITING, age=1)
    (newest,) = iter(backlog.take, None)
    assert newest.index == health.dropped == 3 * MOST_WAITING - 1
    assert [newest.time + sound.time for sound in newest.sound] == pytest.approx(np.arange(3 * MOST_WAITING) / 30)


def test_decoding_that_falls_behind_skips_packets(clips, monkeypatch):
    monkeypatch.setattr(receiver, "DECODING_LAG", 0.5)
    health, decoded = Health(), 0
    for _ in receiver.Receiver("slow", sound=False).arrivals(av.open(str(clips["wide"])), health, Event()):
        decoded += 1
        time.sleep(0.05)
    assert 0 < decoded < 15 and decoded + health.dropped == 75
