// Sizes and records that the kernels share with the Python side, and small helpers.
// Every kernel is launched on a one-dimensional grid of blocks of THREADS threads.
#pragma once

#define KERNEL extern "C" __global__ void

using byte = unsigned char;

constexpr int THREADS = 128;
constexpr int JOINTS = 17, LIMBS = 16, MIXTURE_TYPES = 4, REGIONS = 4, CANDIDATES = 3;
constexpr int STRIDE = 8, BAND = 32, WINDOW_HEIGHT = 192, WINDOW_WIDTH = 128;
constexpr int MAP_HEIGHT = WINDOW_HEIGHT / STRIDE, MAP_WIDTH = WINDOW_WIDTH / STRIDE, MAP_CELLS = MAP_HEIGHT * MAP_WIDTH;
constexpr int MOST_PEAKS = 400, MOST_PEOPLE = 256;
constexpr float WINDOW_MARGIN = 1.25f, BODY_SHARE_OF_BOX = 0.53f;

// A slot that holds nobody is all zeros, as a box, a window or a pose.
struct Box {
    float left, top, right, bottom;

    __device__ float width() const { return right - left; }
    __device__ float height() const { return bottom - top; }
    __device__ float area() const { return width() * height(); }
    __device__ bool holds_a_pixel() const { return fminf(width(), height()) >= 1; }
};

struct Window {
    float left, top, scale;
};

struct Keypoint {
    float x, y, score;
};

struct Pose {
    Box box;
    float score;
    Keypoint keypoints[JOINTS];
    float colours[REGIONS][4];
};

__device__ inline int thread_number() { return blockIdx.x * THREADS + threadIdx.x; }

__device__ inline float clamp(float value, float low, float high) { return fminf(fmaxf(value, low), high); }

__device__ inline float sigmoid(float logit) { return 1 / (1 + expf(-logit)); }

__device__ inline Box clipped(Box box, int width, int height) {
    return {clamp(box.left, 0, width), clamp(box.top, 0, height), clamp(box.right, 0, width), clamp(box.bottom, 0, height)};
}

// Whether one thing ranks before another: by score, and then by index.
__device__ inline bool ranks_before(float score, int index, float other_score, int other_index) {
    return score > other_score || (score == other_score && index < other_index);
}

// Combines one value from each thread of the block, and gives every thread the result.
template <typename Value, typename Combine>
__device__ Value across_block(Value own, Combine combine) {
    __shared__ Value values[THREADS];
    values[threadIdx.x] = own;
    __syncthreads();
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
        __syncthreads();
    }
    const Value result = values[0];
    __syncthreads();
    return result;
}
