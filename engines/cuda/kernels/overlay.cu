// Strokes drawn over a frame. Twin: CpuBackend.draw.
#include "frame.cuh"

constexpr int TILE_WIDTH = 16, TILE_HEIGHT = THREADS / TILE_WIDTH;

// A line with round ends.
struct Stroke {
    float x0, y0, x1, y1, width;
    Colour colour;

    __device__ float distance_outside(float x, float y) const {
        const float dx = x1 - x0, dy = y1 - y0;
        const float along = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy + 1e-9f), 0, 1);
        return hypotf(x - x0 - along * dx, y - y0 - along * dy) - width / 2;
    }
};

// A block for each tile and a thread for each pixel. The threads first share out finding the strokes near their tile.
KERNEL draw_strokes(const Frame* frame, const Stroke* strokes, int count, byte* picture) {
    __shared__ bool near[THREADS];
    const int tiles_across = (frame->width + TILE_WIDTH - 1) / TILE_WIDTH;
    const int left = blockIdx.x % tiles_across * TILE_WIDTH, top = blockIdx.x / tiles_across * TILE_HEIGHT;
    const int x = left + threadIdx.x % TILE_WIDTH, y = top + threadIdx.x / TILE_WIDTH;
    const bool inside = x < frame->width && y < frame->height;
    Colour colour = inside ? frame->pixel(x, y) : Colour{};
    for (int first = 0; first < count; first += THREADS) {
        const int own = first + threadIdx.x;
        near[threadIdx.x] = own < count && strokes[own].distance_outside(left + TILE_WIDTH / 2, top + TILE_HEIGHT / 2) < TILE_WIDTH;
        __syncthreads();
        for (int index = 0; index < THREADS; ++index) {
            if (!near[index]) continue;
            const Stroke stroke = strokes[first + index];
            const float cover = clamp(0.5f - stroke.distance_outside(x + 0.5f, y + 0.5f), 0, 1);
            for (int channel = 0; channel < 3; ++channel)
                colour.bgr[channel] += cover * (stroke.colour.bgr[channel] - colour.bgr[channel]);
        }
        __syncthreads();
    }
    if (inside) store(colour, picture + 3 * ((long long)y * frame->width + x));
}
