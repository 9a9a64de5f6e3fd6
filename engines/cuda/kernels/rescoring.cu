// Either side of the multi-source rescorer (Ouyang 2014). Twins: engines/cpu/peaks.py and rescoring.py.
#include "frame.cuh"

constexpr int APPEARANCE = 3 * JOINTS + 1, DEFORMATION = 2 * (LIMBS + JOINTS) + 4;
constexpr float SAME_PEAK = 1.2f, WORTHY_SECOND = 0.25f;

struct JointPeak {
    int cell;
    float mass, x, y;  // x and y in window pixels
};

struct Cell {
    float value;
    int index;
};

__device__ inline bool within(int cell, int other, int radius) {
    return abs(cell / MAP_WIDTH - other / MAP_WIDTH) <= radius && abs(cell % MAP_WIDTH - other % MAP_WIDTH) <= radius;
}

// The highest cell that is at least three cells from `taken`, if that is one. For a whole block.
__device__ inline int highest_cell(const float* map, int taken) {
    Cell best = {-1, 0};
    for (int cell = threadIdx.x; cell < MAP_CELLS; cell += THREADS)
        if (map[cell] > best.value && (taken < 0 || !within(cell, taken, 2))) best = {map[cell], cell};
    return across_block(best, [](Cell a, Cell b) { return ranks_before(a.value, a.index, b.value, b.index) ? a : b; }).index;
}

// The weighted vote of the 3x3 cells around a peak.
__device__ inline JointPeak vote(const float* map, const float* offsets, int cell) {
    JointPeak peak = {cell, 0, 0, 0};
    for (int y = max(cell / MAP_WIDTH - 1, 0); y <= min(cell / MAP_WIDTH + 1, MAP_HEIGHT - 1); ++y)
        for (int x = max(cell % MAP_WIDTH - 1, 0); x <= min(cell % MAP_WIDTH + 1, MAP_WIDTH - 1); ++x) {
            const int near = y * MAP_WIDTH + x;
            peak.mass += map[near];
            peak.x += map[near] * (x + 0.5f + offsets[near]);
            peak.y += map[near] * (y + 0.5f + offsets[MAP_CELLS + near]);
        }
    return {cell, peak.mass, peak.x / peak.mass * STRIDE, peak.y / peak.mass * STRIDE};
}

// The two best peaks of each joint's map. A block for each joint of each window.
KERNEL top_peaks(const float* maps, const float* offsets, JointPeak* peaks) {
    const float* map = maps + blockIdx.x * MAP_CELLS;
    const int first = highest_cell(map, -1), second = highest_cell(map, first);
    if (threadIdx.x < 2)
        peaks[2 * blockIdx.x + threadIdx.x] = vote(map, offsets + 2 * blockIdx.x * MAP_CELLS, threadIdx.x ? second : first);
}

__device__ inline void mixture_types(const float* logits, float* probabilities) {
    float highest = logits[0], sum = 0;
    for (int type = 1; type < MIXTURE_TYPES; ++type) highest = fmaxf(highest, logits[type * MAP_CELLS]);
    for (int type = 0; type < MIXTURE_TYPES; ++type) sum += probabilities[type] = expf(logits[type * MAP_CELLS] - highest);
    for (int type = 0; type < MIXTURE_TYPES; ++type) probabilities[type] /= sum;
}

__device__ inline float second_to_first(const JointPeak* peaks, int joint) { return peaks[2 * joint + 1].mass / peaks[2 * joint].mass; }

// Whether a joint leaves a peak that it shares with its rival on the other side.
__device__ inline bool gives_way(const JointPeak* peaks, int joint, int rival) {
    const JointPeak own = peaks[2 * joint], other = peaks[2 * rival];
    return joint != rival && hypotf(own.x - other.x, own.y - other.y) < SAME_PEAK * STRIDE &&
           second_to_first(peaks, joint) > fmaxf(second_to_first(peaks, rival), WORTHY_SECOND);
}

// The rescorer's three sources. A block for each candidate of each window, and a thread for each joint or limb.
KERNEL describe_candidates(const JointPeak* peaks, const float* logits, const float* type_logits, const float* presence,
                           const float* boxes, const int* limbs, const int* rivals, float* appearance, float* deformation,
                           float* types, Keypoint* keypoints) {
    __shared__ float doubts[JOINTS];
    __shared__ JointPeak chosen[JOINTS];
    const int slot = blockIdx.x / CANDIDATES, candidate = blockIdx.x % CANDIDATES, own = threadIdx.x;
    peaks += 2 * JOINTS * slot, presence += (JOINTS + 1) * slot;
    appearance += APPEARANCE * blockIdx.x, deformation += DEFORMATION * blockIdx.x;

    if (own < JOINTS) {
        const bool settled = gives_way(peaks, own, rivals[own]) || gives_way(peaks, rivals[own], own);
        doubts[own] = settled ? 0 : sigmoid(presence[own]) * second_to_first(peaks, own);
    }
    __syncthreads();
    if (own < JOINTS) {
        int rank = 0;
        for (int other = 0; other < JOINTS; ++other) rank += ranks_before(doubts[other], other, doubts[own], own);
        const JointPeak peak = chosen[own] = peaks[2 * own + (rank < candidate || gives_way(peaks, own, rivals[own]))];
        const float in_view = sigmoid(presence[own]);
        appearance[own] = peak.mass;
        appearance[JOINTS + own] = logits[(slot * JOINTS + own) * MAP_CELLS + peak.cell] / 8;
        appearance[2 * JOINTS + own] = in_view;
        deformation[2 * (LIMBS + own)] = (peak.x - WINDOW_WIDTH / 2) / 64;
        deformation[2 * (LIMBS + own) + 1] = (peak.y - WINDOW_HEIGHT / 2) / 64;
        keypoints[blockIdx.x * JOINTS + own] = {peak.x, peak.y, in_view * sqrtf(fminf(peak.mass, 1))};
    }
    __syncthreads();
    if (own < LIMBS) {
        const JointPeak joint = chosen[limbs[2 * own]], parent = chosen[limbs[2 * own + 1]];
        deformation[2 * own] = (joint.x - parent.x) / 32;
        deformation[2 * own + 1] = (joint.y - parent.y) / 32;
        mixture_types(type_logits + (slot * LIMBS + own) * MIXTURE_TYPES * MAP_CELLS + joint.cell,
                      types + (blockIdx.x * LIMBS + own) * MIXTURE_TYPES);
    }
    if (own < 4) deformation[DEFORMATION - 4 + own] = (boxes[4 * slot + own] - (own % 2 ? WINDOW_HEIGHT : WINDOW_WIDTH) / 2) / 64;
    if (own == 0) appearance[APPEARANCE - 1] = presence[JOINTS] / 4;
}

// Each window's best-scored candidate plus its residuals, in the frame. A block for each window.
KERNEL choose_poses(const Keypoint* keypoints, const float* scores, const float* residuals, const Box* boxes,
                    const Window* windows, const Frame* frame, Pose* poses) {
    const int slot = blockIdx.x, joint = threadIdx.x;
    if (joint >= JOINTS) return;
    int best = slot * CANDIDATES;
    for (int other = best + 1; other < (slot + 1) * CANDIDATES; ++other)
        if (scores[other] > scores[best]) best = other;
    const Window window = windows[slot];
    const auto across = [&](float x) { return window.left + x * window.scale; };
    const auto down = [&](float y) { return window.top + y * window.scale; };
    const Keypoint raw = keypoints[best * JOINTS + joint];
    const float* residual = residuals + 2 * (best * JOINTS + joint);
    Pose& pose = poses[slot];
    pose.keypoints[joint] = {across(raw.x + residual[0]), down(raw.y + residual[1]), raw.score};
    if (joint < 4 * REGIONS) pose.colours[joint / 4][joint % 4] = 0;
    if (joint != 0) return;
    const Box box = boxes[slot];
    pose.box = clipped({across(box.left), down(box.top), across(box.right), down(box.bottom)}, frame->width, frame->height);
    pose.score = pose.box.holds_a_pixel() ? scores[best] : 0;
}
