"""Ids and smoothing, on made-up people."""

import numpy as np
import pytest

from engines.poses import Poses
from engines.skeleton import MIRROR
from tracker.sides import PATIENCE
from tracker.smoothing import RESTING_CUTOFF, SPEED_CUTOFF, SPEED_GAIN, at_rest, one_euro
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
    assert step(tracks, 0, (500, BLUE), score=0.6) == [0]
    assert [step(tracks, time, (0, RED), score=0.6) for time in (0.04, 0.08, 0.12)] == [[0], [0], [1]]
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


def test_a_partial_view_of_someone_gets_no_id_of_its_own():
    found, tracks = Poses.zeros(2), Tracks(0.3)
    found.boxes[:], found.scores[:] = [(0, 0, 40, 100), (0, 0, 40, 50)], 0.8
    found.keypoints[:] = np.column_stack([FIGURE, np.ones(17)])
    found.keypoints[1, 5:, 1] /= 2
    tracks.expect(0)
    assert tracks.update(found, 0, smooth=False)[0].tolist() == [1]


def smoothed(points, steps, size, partner=-1):
    """By default another point moves the opposite way, so that the body as a whole is still."""
    bodies = np.stack([points, partner * points], 1)
    state = at_rest(bodies[:1])
    for body, elapsed in zip(bodies, steps, strict=True):
        one_euro(state, body[None], np.ones((1, len(body))), np.array([elapsed]), np.array([size]))
        yield state[0, 0, 0].copy()


def test_one_euro_matches_its_definition():
    def share(cutoff, elapsed):
        return 1 / (1 + 1 / (2 * np.pi * cutoff * elapsed))

    random = np.random.default_rng(0)
    points, steps = random.normal(0, 3, (40, 2)).cumsum(0), random.uniform(0.01, 0.2, 40)
    last, smooth, velocity = points[0], points[0], np.zeros(2)
    for raw, elapsed, actual in zip(points, steps, smoothed(points, steps, 200), strict=True):
        velocity += share(SPEED_CUTOFF, elapsed) * ((raw - last) / elapsed - velocity)
        cutoff = RESTING_CUTOFF + SPEED_GAIN * np.linalg.norm(velocity) / 200
        last, smooth = raw, smooth + share(cutoff, elapsed) * (raw - smooth)
        np.testing.assert_allclose(actual, smooth)


def test_smoothing_steadies_the_still_and_keeps_up_with_the_fast():
    noise, run = np.random.default_rng(0).normal(0, 1, (300, 2)), np.outer(np.arange(300.0), (10, 0))
    steadied, following = (np.array(list(smoothed(points, [1 / 30] * 300, 300))) for points in (noise, run))
    assert np.diff(steadied, axis=0).std() < np.diff(noise, axis=0).std() / 3
    assert (run - following).max() < 15
    assert np.abs(run - list(smoothed(run, [1 / 30] * 300, 300, partner=1)))[30:].max() < 0.5


def test_a_leaping_guess_does_not_shake_the_other_joints():
    state = at_rest(points := np.zeros((1, 3, 2)))
    for frame in range(30):
        points[0, 2] = 200 * (frame % 2)
        one_euro(state, points, np.array([[0.9, 0.9, 0.02]]), np.array([1 / 30]), np.array([300]))
        assert np.abs(state[0, :2, 0]).max() < 0.01


def shown_legs(mirrored, smooth=True):
    """Where the left ankle is reported, for a figure whose legs the net swaps in the `mirrored` frames."""
    tracks, figure = Tracks(0.3), np.column_stack([FIGURE, np.ones(17)])
    figure[13:, 0] = (5, 35, 0, 40)
    for frame in range(20):
        found = Poses.zeros(1)
        found.boxes[:], found.scores[:], found.keypoints[:] = (0, 0, 40, 100), 0.8, figure
        if frame in mirrored:
            found.keypoints[0, 13:] = figure[MIRROR[13:]]
        tracks.expect(frame / 30)
        yield tracks.update(found, frame / 30, smooth)[1].keypoints[0, 15, 0]


def test_a_brief_swap_of_left_and_right_is_undone_unless_raw_values_are_wanted():
    assert list(shown_legs({5, 9, 10})) == [0] * 20
    assert list(shown_legs({5}, smooth=False))[4:7] == [0, 40, 0]


def test_a_lasting_swap_is_believed_in_one_step():
    held = 3 + int(PATIENCE * 30)
    assert list(shown_legs(range(3, 20))) == [0] * held + [40] * (20 - held)


def test_at_the_limit_those_who_are_tracked_come_first():
    tracks = Tracks(0.3, most=1)
    assert step(tracks, 0, (0, RED)) == [1]
    assert step(tracks, 0.04, (300, BLUE), (0, RED)) == [0, 1]
    assert len(tracks.expect(0.08)) == 1
    assert step(tracks, 0.08, (300, BLUE)) == [2]


def test_a_doubtful_pose_never_earns_an_id_but_keeps_one():
    tracks = Tracks(0.3)
    assert {step(tracks, time, (0, RED), score=0.35)[0] for time in np.arange(0, 1, 0.04)} == {0}
    step(tracks, 1.5, (0, RED))
    assert {step(tracks, time, (0, RED), score=0.35)[0] for time in np.arange(1.6, 3, 0.04)} == {1}
