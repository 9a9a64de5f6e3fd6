"""The life of a track: born, confirmed with an id, followed, lost and forgotten. All times are seconds."""

from dataclasses import dataclass

import numpy as np

from tracker.appearance import colours
from tracker.association import affinity, best_pairs
from tracker.geometry import centres, sizes
from tracker.poses import Poses
from tracker.smoothing import OneEuro

#: A doubtful newcomer must hold their score this long to get an id, and is dropped if they have none after the second.
CONFIRM_AFTER, GIVE_UP_AFTER = 0.1, 0.35
#: A person who is missed keeps a window this long, and their id this long.
FOLLOW_FOR, REMEMBER_FOR = 0.15, 2.0
#: Time constants of the running means.
SCORE_MEMORY, VELOCITY_MEMORY, COLOUR_MEMORY = 0.1, 0.25, 0.5
#: A track is not carried forward at its last velocity for longer than this.
LONGEST_COAST = 1.0


@dataclass(eq=False)
class Track:
    box: np.ndarray
    keypoints: np.ndarray
    score: float
    colours: np.ndarray
    born: float
    id: int = 0  # until confirmed

    def __post_init__(self) -> None:
        self.seen, self.velocity = self.born, np.zeros(2)
        self.smoother = OneEuro(_points(self.box, self.keypoints))

    def observe(self, box: np.ndarray, keypoints: np.ndarray, score: float, seen_colours: np.ndarray, time: float) -> None:
        elapsed = time - self.seen
        self.velocity += (centres(box - self.box) - self.velocity * elapsed) / (elapsed + VELOCITY_MEMORY)
        self.score += (score - self.score) * elapsed / (elapsed + SCORE_MEMORY)
        self.colours = self.colours + (seen_colours - self.colours) * (score * elapsed / (elapsed + COLOUR_MEMORY))
        self.smoother.update(_points(box, keypoints), elapsed, sizes(box).max())
        self.box, self.keypoints, self.seen = box, keypoints, time


def _points(box: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """The box's two corners, then the joints."""
    return np.concatenate([box.reshape(2, 2), keypoints[:, :2]])


class Tracks:
    """The tracks of one source. Call `expect` and then `update`, once each for every frame."""

    def __init__(self, min_score: float) -> None:
        self._min_score, self._last_id, self._time = min_score, 0, -np.inf
        self._tracks: list[Track] = []
        self._expected = Poses.nobody()
        #: Whether the last frame missed someone who was in the one before.
        self.just_lost = False

    def clear(self) -> None:
        """End every track. Their ids are not used again."""
        self._tracks = []

    def expect(self, time: float) -> np.ndarray:
        """(N, 4): the boxes in which to look for the people being followed."""
        self._tracks = [track for track in self._tracks if self._alive(track, time)]
        self._expected = _poses_of(self._tracks, smooth=False)
        if self._tracks:
            shifts = np.array([track.velocity * min(time - track.seen, LONGEST_COAST) for track in self._tracks])
            self._expected.boxes += np.hstack([shifts, shifts])
            self._expected.keypoints[..., :2] += shifts[:, None]
        return self._expected.boxes[[track.seen >= min(self._time, time - FOLLOW_FOR) for track in self._tracks]]

    def _alive(self, track: Track, time: float) -> bool:
        if track.id:
            return track.seen == self._time or time - track.seen <= REMEMBER_FOR
        return track.seen == self._time and self._time - track.born < GIVE_UP_AFTER

    def update(self, frame: np.ndarray, found: Poses, time: float, smooth: bool) -> tuple[np.ndarray, Poses]:
        """Take in the frame's poses. Returns the ids and poses to report, in order of id."""
        seen_colours, owners = colours(frame, found.keypoints), np.full(len(found), -1)
        if self._tracks and len(found):
            unseen = np.array([time - track.seen for track in self._tracks])
            remembered = np.array([track.colours for track in self._tracks])
            fits = affinity(self._expected, unseen, remembered, found, seen_colours)
            owners = best_pairs(fits * np.array([1 if track.id else 0.8 for track in self._tracks])[:, None])
        for owner, *seen in zip(owners, found.boxes, found.keypoints, found.scores, seen_colours, strict=True):
            if owner < 0:
                self._tracks.append(Track(*seen, time))
            else:
                self._tracks[owner].observe(*seen, time)
        self.just_lost = any(track.id and track.seen == self._time < time for track in self._tracks)
        self._time = time
        present = [track for track in self._tracks if track.seen == time and track.score >= self._min_score]
        for track in present:
            if not track.id and (track.score >= self._min_score**0.5 or time - track.born >= CONFIRM_AFTER - 1e-6):
                track.id = self._last_id = self._last_id + 1
        shown = sorted((track for track in present if track.id), key=lambda track: track.id)
        return np.array([track.id for track in shown], int), _poses_of(shown, smooth)


def _poses_of(tracks: list[Track], smooth: bool) -> Poses:
    if not tracks:
        return Poses.nobody()
    poses = Poses(*(np.array(each) for each in zip(*((t.box, t.keypoints, t.score) for t in tracks), strict=True)))
    if smooth:
        points = np.array([track.smoother.points for track in tracks])
        poses.boxes, poses.keypoints[..., :2] = points[:, :2].reshape(-1, 4), points[:, 2:]
    return poses
