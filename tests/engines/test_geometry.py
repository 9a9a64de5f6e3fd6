"""One bright spot, from the frame into the nets' inputs and back."""

import numpy as np
import pytest

from engines.cpu.peaks import find_boxes
from engines.cpu.resample import cut_windows, draw_pyramid
from engines.errors import PosestreamError
from engines.geometry import BAND, STRIDE, WINDOW, centres, sizes, to_frame, windows_around
from engines.pyramid import ALIGNMENT, plan_pyramid


def frame_with_spot(width, height, spot, radius):
    y, x = np.mgrid[:height, :width] + 0.5
    return (
        (255 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / radius**2)).astype(np.uint8)[..., None].repeat(3, 2)
    )


def centroid(picture):
    weights = picture[..., 0] / picture[..., 0].sum()
    return ((np.mgrid[: len(picture), : picture.shape[1]][::-1] + 0.5) * weights).sum((1, 2))


@pytest.mark.parametrize("box", [(100, 40, 160, 220), (120, 110, 140, 135), (-80, -50, 300, 200)])
def test_frame_to_window_and_back(box):
    windows, spot = windows_around(np.array([box], float)), (131.3, 120.8)
    window = cut_windows(frame_with_spot(320, 240, spot, 5), windows, WINDOW)[0]
    np.testing.assert_allclose(to_frame(centroid(window)[None, None], windows)[0, 0], spot, atol=0.05)


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (333, 591), (200, 150)])
def test_frame_to_every_level_and_back(width, height):
    pyramid, spot = plan_pyramid(width, height, None), (0.61 * width, 0.43 * height)
    canvas = draw_pyramid(frame_with_spot(width, height, spot, height / 16), pyramid)[0]
    for (left, top, columns, rows), scale in zip(pyramid.levels, pyramid.scales, strict=True):
        place = (centroid(canvas[top : top + rows, left : left + columns]) + np.array([left, top])) / STRIDE
        column, row = place.astype(int)
        scores, extents = np.zeros(pyramid.level_of_cell.shape, np.float32), np.zeros((4, *pyramid.level_of_cell.shape))
        scores[row, column], extents[:, row, column] = 1, (*(place % 1 - 0.5), -1, -1)
        (box,) = find_boxes(scores, extents, pyramid, 0.5)
        np.testing.assert_allclose(centres(box), spot, atol=0.1 * scale[0])
        np.testing.assert_allclose(sizes(box), BAND * scale / np.e)


def test_levels_fit_do_not_overlap_and_cover_every_size():
    random = np.random.default_rng(0)
    for width, height in [
        (1, 1),
        (7680, 4320),
        (12000, 1000),
        (20, 3000),
        *random.integers(100, 1500, (50, 2)).tolist(),
    ]:
        pyramid = plan_pyramid(width, height, None)
        covered = np.zeros(pyramid.shape, int)
        for left, top, columns, rows in pyramid.levels:
            covered[top : top + rows, left : left + columns] += 1
        assert covered.max() == 1 and covered.sum() == pyramid.levels[:, 2:].prod(1).sum()
        assert pyramid.shape[0] % ALIGNMENT == pyramid.shape[1] % ALIGNMENT == 0
        assert BAND * pyramid.scales[0, 1] <= 1.01 * max(height / 10, 16)
        assert pyramid.levels[-1, 2:].max() <= 2.6 * BAND


def test_too_fine_a_search_is_refused():
    with pytest.raises(PosestreamError, match="raise --min-height"):
        plan_pyramid(3840, 2160, 8)
