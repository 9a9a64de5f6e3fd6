// Peaks of the scan's centre map, and the boxes they vote for. Twin: engines/cpu/peaks.py.
#include "common.cuh"

struct Level {
    float left, top, scale_x, scale_y;
};

KERNEL clear_count(int* count) {
    if (thread_number() == 0) *count = 0;
}

// Lists, in no order, the cells that reach `lowest` and that no neighbour beats. A thread for each cell.
KERNEL list_peaks(const float* centres, const int* level_of_cell, int height, int width, float lowest, int* peaks, int* count) {
    const int cell = thread_number(), x = cell % width, y = cell / width;
    if (y >= height || level_of_cell[cell] < 0 || !(centres[cell] >= lowest)) return;
    for (int row = max(y - 1, 0); row <= min(y + 1, height - 1); ++row)
        for (int column = max(x - 1, 0); column <= min(x + 1, width - 1); ++column)
            if (level_of_cell[row * width + column] >= 0 && centres[row * width + column] > centres[cell]) return;
    peaks[atomicAdd(count, 1)] = cell;
}

// Each peak counts those that rank before it, and writes its box in that place. A thread for each possible peak.
KERNEL rank_peaks(const float* centres, const int* level_of_cell, int height, int width, const int* peaks,
                  const int* count, const float* extents, const Level* levels, int frame_width, int frame_height, Box* found) {
    if (thread_number() >= *count) return;
    const int cell = peaks[thread_number()], cells = height * width;
    int rank = 0;
    for (int other = 0; other < *count && rank < MOST_PEAKS; ++other)
        rank += ranks_before(centres[peaks[other]], peaks[other], centres[cell], cell);
    if (rank >= MOST_PEAKS) return;
    const Level level = levels[level_of_cell[cell]];
    const float x = (cell % width + 0.5f + extents[cell]) * STRIDE - level.left;
    const float y = (cell / width + 0.5f + extents[cells + cell]) * STRIDE - level.top;
    const float half_width = BAND * expf(clamp(extents[2 * cells + cell], -3, 3)) / 2;
    const float half_height = BAND * expf(clamp(extents[3 * cells + cell], -3, 3)) / 2;
    const Box box = {(x - half_width) * level.scale_x, (y - half_height) * level.scale_y,
                     (x + half_width) * level.scale_x, (y + half_height) * level.scale_y};
    found[rank] = clipped(box, frame_width, frame_height);
}
