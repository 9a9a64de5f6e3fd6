"""The life of a track: born, confirmed with an id, followed, lost and forgotten. All times are seconds."""

import math
from typing import Any

import numpy as np

from engines.backend import MOST_PEOPLE
from engines.geometry import centres, sizes
from engines.poses import Poses
from engines.skeleton import JOINTS
from tracker.association import is_echo, owners, visible_shares
from tracker.changes import OTHER_SCENE, unlikeness
from tracker.sides import GROUPS, keep_sides
from tracker.smoothing import at_rest, one_euro

#: A doubtful newcomer gets an id if they hold their score this long, and is dropped if they have none this late.
CONFIRM_AFTER, GIVE_UP_AFTER = 0.06, 0.15
#: An id takes more than being reported does, or every reflection that once passed for a person would be followed.
#: These powers of the lowest score earn one at once, and after `CONFIRM_AFTER`: 0.62 and 0.43 by default.
SURE, LIKELY = 0.4, 0.7
#: A person who is missed keeps a window this long, and their id this long.
FOLLOW_FOR, REMEMBER_FOR = 0.15, 2.0
#: Time constants of the running means.
SCORE_MEMORY, PLACE_MEMORY, VELOCITY_MEMORY, COLOUR_MEMORY = 0.1, 0.05, 0.5, 0.5
#: A new track's velocity is learnt faster: its time constant starts at this, and grows with the track's age.
YOUNG = 0.1
#: A track is not carried forward at its last velocity for longer than this.
LONGEST_COAST = 1.0

#: Tracks are the rows of one array, so that a frame takes as many calls for fifty as for one.
TRACK = np.dtype(
    [
        ("id", int),  # 0 until it is confirmed
        ("shown", bool),  # whether it was reported in the last frame
        ("born", float),
        ("seen", float),
        ("pose", float, Poses.WIDTH),  # the last raw one, with running means for its score and colours
        ("velocity", float, 2),
        ("drift", float, 2),  # how far the last box is from where steady motion would put it
        ("smoother", float, (2 + len(JOINTS), 3, 2)),
        ("dissent", float, len(GROUPS)),
    ],
    align=True,
)


class Tracks:
    """The tracks of one source. For every frame, call `expect` and then `update`."""

    def __init__(self, min_score: float, most: int = MOST_PEOPLE) -> None:
        self._min_score, self._most, self._last_id, self._time = min_score, most, 0, -math.inf
        self._tracks, self._expected = np.zeros(0, TRACK), Poses.zeros(0)
        self._shelved: tuple[Any, np.ndarray] | None = None
        #: Set when a frame misses someone who was reported in the one before.
        self.lost = False
        #: Whether as many people are reported as may be.
        self.is_full = False

    def clear(self) -> None:
        """End every track. Their ids are not used again."""
        self._tracks, self._shelved, self.is_full = np.zeros(0, TRACK), None, False

    def change_scene(self, old: Any, new: Any) -> None:
        """End every track; but if the scene before the last cut is back, as after a flash, so are its people."""
        shelved, ended = self._shelved, self._tracks
        self.clear()
        self._shelved = old, ended
        if shelved and unlikeness(shelved[0], new) < OTHER_SCENE / 2:
            self._tracks = shelved[1]

    def expect(self, time: float) -> np.ndarray:
        """(N, 4): the boxes in which to look for the people being followed."""
        tracks = self._tracks
        just_seen = tracks["seen"] == self._time
        remembered, hopeful = time - tracks["seen"] <= REMEMBER_FOR, self._time - tracks["born"] < GIVE_UP_AFTER
        lives = np.where(tracks["id"], just_seen | remembered, just_seen & hopeful)
        if not lives.all():
            self._tracks = tracks = tracks[lives]
        self._expected = Poses(tracks["pose"].copy())
        coasted = tracks["velocity"] * np.minimum(time - tracks["seen"], LONGEST_COAST)[:, None]
        self._expected.points += (coasted - tracks["drift"] * (tracks["seen"] < self._time)[:, None])[:, None]
        return self._expected.boxes[tracks["seen"] >= min(self._time, time - FOLLOW_FOR)][:MOST_PEOPLE]

    def update(self, found: Poses, time: float, smooth: bool) -> tuple[np.ndarray, Poses]:
        """Take in the frame's poses, best first. Returns the ids and poses to report, in order of id."""
        tracks = self._tracks
        owned = owners(self._expected, time - tracks["seen"], tracks["id"] > 0, found)
        present = owned[owned >= 0]
        if len(present):
            tracks[present] = _observed(tracks[present], Poses(found.rows[owned >= 0]), time, smooth)
        for row in found.rows[(owned < 0) & (found.scores >= self._min_score)]:
            if not is_echo(Poses(row[None]), Poses(tracks["pose"][present])):
                present, tracks = np.append(present, len(tracks)), np.append(tracks, _born(Poses(row[None]), time))
        shown = self._choose(tracks, present, time)
        self.lost |= bool((tracks["shown"] & (tracks["seen"] < time)).any())
        tracks["shown"], self._time, self.is_full = False, time, len(shown) == self._most
        tracks["shown"][shown] = True
        # When it is full, the others who are in view would only cost windows.
        self._tracks = tracks[tracks["shown"] | (tracks["seen"] < time)] if self.is_full else tracks
        poses = Poses(tracks["pose"][shown])
        if smooth:
            poses.points = tracks["smoother"][shown, :, 0]
        return tracks["id"][shown], poses

    def _choose(self, tracks: np.ndarray, present: np.ndarray, time: float) -> np.ndarray:
        """Which tracks to report, in order of id. Those that have just earned an id get it."""
        ids, scores, chosen = tracks["id"], Poses(tracks["pose"]).scores, list[int]()
        for index in present[np.lexsort((ids[present] == 0, ~tracks["shown"][present]))].tolist():
            power = 1 if ids[index] else LIKELY if time - tracks["born"][index] >= CONFIRM_AFTER else SURE
            if scores[index] >= self._min_score**power and len(chosen) < self._most:
                if not ids[index]:
                    ids[index] = self._last_id = self._last_id + 1
                chosen.append(index)
        return np.array(sorted(chosen, key=ids.__getitem__), int)


def _born(pose: Poses, time: float) -> np.ndarray:
    track = np.zeros(1, TRACK)
    track["born"], track["seen"], track["pose"], track["smoother"] = time, time, pose.rows, at_rest(pose.points)
    return track


def _observed(tracks: np.ndarray, poses: Poses, time: float, smooth: bool) -> np.ndarray:
    """Moves N tracks on to their N new poses. Both are changed."""
    elapsed, last, velocity = time - tracks["seen"], Poses(tracks["pose"]), tracks["velocity"]
    step = elapsed[:, None]
    # A half-hidden person's box and colours are partly someone else's.
    trust = visible_shares(poses) if len(poses) > 1 else np.ones(1)
    surprise = centres(poses.boxes - last.boxes) - velocity * step + tracks["drift"]
    memory = np.minimum(time - tracks["born"] + YOUNG, VELOCITY_MEMORY)[:, None]
    taken = surprise * (trust * elapsed / (elapsed + PLACE_MEMORY))[:, None]
    velocity += taken / (step + memory)
    tracks["drift"] = surprise - taken
    colour_shares = (trust * poses.scores * elapsed / (elapsed + COLOUR_MEMORY))[:, None, None]
    poses.colours[:] = _towards(last.colours, poses.colours, colour_shares)
    poses.scores[:] = _towards(last.scores, poses.scores, elapsed / (elapsed + SCORE_MEMORY))
    if smooth:
        size, expected = sizes(poses.boxes).max(1), last.keypoints[..., :2] + (velocity * step)[:, None]
        if (former := keep_sides(poses.keypoints, expected, tracks["dissent"], elapsed, size)) is not None:
            joints = tracks["smoother"][:, 2:]  # or they would glide across the body
            joints[:] = np.take_along_axis(joints, former[..., None, None], 1)
        one_euro(tracks["smoother"], poses.points, poses.keypoints[..., 2], elapsed, size)
    tracks["pose"], tracks["seen"] = poses.rows, time
    return tracks


def _towards(old: np.ndarray, new: np.ndarray, share: np.ndarray) -> np.ndarray:
    return old + (new - old) * share
