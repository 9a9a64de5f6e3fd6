// Prior convolution (Jain 2014, equation 2) for any tree of parts. Twin: engines/cpu/priors.py.
#include "common.cuh"

// A thread for each value.
KERNEL sigmoid_maps(const float* logits, int size, float* probabilities) {
    if (thread_number() < size) probabilities[thread_number()] = sigmoid(logits[thread_number()]);
}

// A block for each joint of each window. If `presence` is given, a map sums to the chance that its joint is in view.
KERNEL softmax_maps(const float* logits, const float* presence, float* probabilities) {
    logits += blockIdx.x * MAP_CELLS, probabilities += blockIdx.x * MAP_CELLS;
    float highest = logits[0], sum = 0;
    for (int cell = threadIdx.x; cell < MAP_CELLS; cell += THREADS) highest = fmaxf(highest, logits[cell]);
    highest = across_block(highest, [](float a, float b) { return fmaxf(a, b); });
    for (int cell = threadIdx.x; cell < MAP_CELLS; cell += THREADS)
        sum += probabilities[cell] = expf(fmaxf(logits[cell] - highest, -30));
    sum = across_block(sum, [](float a, float b) { return a + b; });
    const float in_view = presence ? sigmoid(presence[blockIdx.x / JOINTS * (JOINTS + 1) + blockIdx.x % JOINTS]) : 1;
    for (int cell = threadIdx.x; cell < MAP_CELLS; cell += THREADS) probabilities[cell] *= in_view / sum;
}

// One output cell of a line of `size` cells, `step` apart, convolved with `taps` values.
__device__ inline float convolved(const float* line, int step, int size, int cell, const float* kernel, int taps) {
    const int radius = taps / 2;
    float sum = 0;
    for (int other = max(cell - radius, 0); other <= min(cell + radius, size - 1); ++other)
        sum += kernel[cell - other + radius] * line[other * step];
    return sum;
}

// Each neighbour's map, convolved down its columns. A thread for each value of `spread`: (count, edges, rank, h, w).
KERNEL spread_beliefs(const float* beliefs, int count, int parts, int height, int width, const int* edges,
                      int edge_count, int rank, int taps, const float* vertical, float* spread) {
    const int number = thread_number(), x = number % width, y = number / width % height, map = number / (height * width);
    const int factor = map % (edge_count * rank), item = map / (edge_count * rank);
    if (item >= count) return;
    const float* column = beliefs + (item * parts + edges[2 * (factor / rank) + 1]) * height * width + x;
    spread[number] = convolved(column, width, height, y, vertical + factor * taps, taps);
}

// Finishes each message along the rows, and adds the logs. A thread for each value of `filtered`: (count, parts, h, w).
KERNEL gather_messages(const float* spread, int count, int parts, int height, int width, const int* edges,
                       int edge_count, int rank, int taps, const float* horizontal, const float* floors,
                       const float* logits, const float* unary_weight, const float* bias, float* filtered) {
    const int number = thread_number(), x = number % width, y = number / width % height, map = number / (height * width);
    const int part = map % parts, item = map / parts;
    if (item >= count) return;
    float sum = unary_weight[part] * logits[number] + bias[part];
    for (int edge = 0; edge < edge_count; ++edge) {
        if (edges[2 * edge] != part) continue;
        float message = 0;
        for (int factor = edge * rank; factor < (edge + 1) * rank; ++factor) {
            const float* row = spread + ((item * edge_count * rank + factor) * height + y) * width;
            message += convolved(row, 1, width, x, horizontal + factor * taps, taps);
        }
        sum += log1pf(message / floors[edge]);
    }
    filtered[number] = sum;
}
