// From the whole-image detector's maps to poses (Jain 2014, section 3.2). Twin: engines/cpu/chains.py.
#include "common.cuh"

constexpr int CHAIN_PARTS = 7, CHAIN_CELL = 4;

// Each part's own evidence, with the global prior on the face's (equation 3). A thread for each value.
KERNEL chain_unaries(const float* logits, int cells, const float* face_logs, float* logs, float* beliefs) {
    const int number = thread_number();
    if (number >= CHAIN_PARTS * cells) return;
    const float own = -log1pf(expf(-fmaxf(logits[number], -30)));
    beliefs[number] = expf(own);
    logs[number] = own + (number < cells ? face_logs[number] : 0);
}

// The best cell of a map, given its parent's and the logs of the step between.
__device__ inline int best_cell(const float* logs, int height, int width, int parent, const float* steps, int taps) {
    const int left = parent % width - taps / 2, top = parent / width - taps / 2;
    int best = parent;
    float highest = -3e38f;
    for (int y = max(top, 0); y < min(top + taps, height); ++y)
        for (int x = max(left, 0); x < min(left + taps, width); ++x) {
            const float value = logs[y * width + x] + steps[(y - top) * taps + x - left];
            if (value > highest) highest = value, best = y * width + x;
        }
    return best;
}

// Each face peak counts those that rank before it, and writes its pose in that slot. A thread for each possible peak.
KERNEL trace_bodies(const float* filtered, const float* beliefs, int height, int width, const int* peaks, const int* count,
                    const float* steps, int taps, const int* mapped, const int* parents, const float* says, float margin,
                    int frame_width, int frame_height, int slots, Pose* poses) {
    if (thread_number() >= *count) {
        if (thread_number() < slots) poses[thread_number()] = {};
        return;
    }
    const int face = peaks[thread_number()], size = height * width;
    int rank = 0, cells[CHAIN_PARTS] = {face};
    for (int other = 0; other < *count && rank < slots; ++other)
        rank += ranks_before(filtered[peaks[other]], peaks[other], filtered[face], face);
    if (rank >= slots) return;
    const float across = (float)frame_width / width, down = (float)frame_height / height;
    const Keypoint nose = {(face % width + 0.5f) * across, (face / width + 0.5f) * down, 0};
    Box box = {nose.x, nose.y, nose.x, nose.y};
    Pose pose = {{}, 1};
    for (int joint = 0; joint < JOINTS; ++joint) pose.keypoints[joint] = nose;
    for (int part = 0; part < CHAIN_PARTS; ++part) {
        if (part) cells[part] = best_cell(filtered + part * size, height, width, cells[parents[part]], steps + (part - 1) * taps * taps, taps);
        const Keypoint at = {(cells[part] % width + 0.5f) * across, (cells[part] / width + 0.5f) * down, beliefs[part * size + cells[part]]};
        pose.keypoints[mapped[part]] = at;
        pose.score *= powf(at.score, says[part]);
        box = {fminf(box.left, at.x), fminf(box.top, at.y), fmaxf(box.right, at.x), fmaxf(box.bottom, at.y)};
    }
    const float wider = margin / CHAIN_CELL * across, taller = margin / CHAIN_CELL * down;
    pose.box = clipped({box.left - wider, box.top - taller, box.right + wider, box.bottom + taller}, frame_width, frame_height);
    poses[rank] = pose;
}
