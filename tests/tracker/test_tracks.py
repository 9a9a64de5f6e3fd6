"""Ids and smoothing, on made-up people."""

import numpy as np
import pytest

from engines.poses import Poses
from tracker.smoothing import RESTING_CUTOFF, SPEED_CUTOFF, SPEED_GAIN, OneEuro
from tracker.tracks import REMEMBER_FOR, Tracks

FIGURE = np.random.default_rng(0).uniform(0, (40, 100), (17, 2))
RED, BLUE = (20, 20, 200), (200, 20, 20)


def step(tracks, time, *people, score=0.8):
    """`people` are (x, colour). Returns their ids in the same order, 0 for those who are not reported."""
    found = Poses.zeros(len(people))
    for index, (x, colour) in enumerate(people):
        found.boxes[index], found.scores[index], found.colours[index] = (x, 0, x + 40, 100), score, (*colour, 1)
        found.keypoints[index] = np.column_stack([FIGURE[:, 0] + x, FIGURE[:, 1], np.ones(17)])
    tracks.expect(time)
    ids, shown = tracks.update(found, time, smooth=False)
    assert ids.tolist() == sorted(ids)
    return [dict(zip(shown.boxes[:, 0], ids.tolist(), strict=True)).get(x, 0) for x, _ in people]


@pytest.mark.parametrize("fps", [5, 30, 120])
def test_ids_hold_while_people_cross_and_one_is_hidden(fps):
    tracks = Tracks(0.3)
    for time in np.arange(0, 4, 1 / fps):
        people = [(50 * time, RED), (201 - 50 * time, BLUE)]
        shown = people[:1] if 1.5 < time < 2.5 else people
        assert step(tracks, time, *shown) == [1, 2][: len(shown)]


def test_colour_decides_between_people_who_turn_back_unseen():
    tracks = Tracks(0.3)
    step(tracks, 0, (0, RED), (30, BLUE))
    step(tracks, 0.1)
    assert step(tracks, 1, (28, RED), (2, BLUE)) == [1, 2]


def test_ids_are_given_on_confirmation_and_never_reused():
    tracks = Tracks(0.3)
    assert step(tracks, 0, (500, BLUE), score=0.35) == [0]
    assert [step(tracks, time, (0, RED), score=0.35) for time in (0.04, 0.08, 0.16)] == [[0], [0], [1]]
    assert step(tracks, 0.2) == []
    assert step(tracks, 0.3 + REMEMBER_FOR, (0, RED)) == [2]


def test_someone_far_away_is_someone_else():
    tracks = Tracks(0.3)
    assert [step(tracks, 0, (0, RED)), step(tracks, 0.04, (400, RED))] == [[1], [2]]


def test_lost_people_stop_costing_windows_and_are_forgotten():
    tracks = Tracks(0.3)
    for time in np.arange(0, 30, 0.1):
        step(tracks, time, (5000 * time, RED))
        assert len(tracks.expect(time + 0.1)) <= 2
    assert len(tracks._tracks) <= REMEMBER_FOR / 0.1 + 2


def test_one_euro_matches_its_definition():
    def share(cutoff, elapsed):
        return 1 / (1 + 1 / (2 * np.pi * cutoff * elapsed))

    random = np.random.default_rng(0)
    raw = smooth = np.zeros(2)
    velocity, smoother = np.zeros(2), OneEuro(raw[None])
    for elapsed in random.uniform(0.01, 0.2, 40):
        last, raw = raw, raw + random.normal(0, 3, 2)
        velocity += share(SPEED_CUTOFF, elapsed) * ((raw - last) / elapsed - velocity)
        smooth = smooth + share(RESTING_CUTOFF + SPEED_GAIN * np.linalg.norm(velocity) / 200, elapsed) * (raw - smooth)
        np.testing.assert_allclose(smoother.update(raw[None], elapsed, 200)[0], smooth)


def test_smoothing_steadies_the_still_and_keeps_up_with_the_fast():
    noise = np.random.default_rng(0).normal(0, 1, (300, 1, 2))
    still, fast = OneEuro(noise[0]), OneEuro(np.zeros((1, 2)))
    steadied = np.array([still.update(point, 1 / 30, 300) for point in noise])
    assert np.diff(steadied, axis=0).std() < np.diff(noise, axis=0).std() / 3
    assert max(10 * frame - fast.update(np.array([[10.0 * frame, 0]]), 1 / 30, 300)[0, 0] for frame in range(30)) < 5


def test_a_partial_view_of_someone_gets_no_id_of_its_own():
    found, tracks = Poses.zeros(2), Tracks(0.3)
    found.boxes[:], found.scores[:] = [(0, 0, 40, 100), (0, 0, 40, 50)], 0.8
    found.keypoints[:] = np.column_stack([FIGURE, np.ones(17)])
    found.keypoints[1, 5:, 1] /= 2
    tracks.expect(0)
    assert tracks.update(found, 0, smooth=False)[0].tolist() == [1]
