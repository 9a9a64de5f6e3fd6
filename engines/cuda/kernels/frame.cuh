// Reading a frame. Colour conversion happens here, for just the pixels that are needed.
#pragma once
#include "common.cuh"

struct Colour {
    float bgr[3];
};

// Kernels get this through a pointer, so that a captured graph can be run on any frame.
struct Frame {
    const byte* planes[2];  // BGR and null, or luma and chroma
    int width, height;
    int strides[2][3];   // bytes per row, column and channel
    float matrix[3][4];  // from Y, U, V and 1 to blue, green and red

    __device__ float read(int plane, int x, int y, int channel) const {
        const int* step = strides[plane];
        return planes[plane][(long long)y * step[0] + (long long)x * step[1] + (long long)channel * step[2]];
    }

    __device__ Colour pixel(int x, int y) const {
        if (!planes[1]) return {{read(0, x, y, 0), read(0, x, y, 1), read(0, x, y, 2)}};
        const float luma = read(0, x, y, 0), u = read(1, x / 2, y / 2, 0), v = read(1, x / 2, y / 2, 1);
        Colour colour;
        for (int channel = 0; channel < 3; ++channel) {
            const float* mix = matrix[channel];
            colour.bgr[channel] = rintf(clamp(mix[0] * luma + mix[1] * u + mix[2] * v + mix[3], 0, 255));
        }
        return colour;
    }

    // Bilinear, at a point in continuous coordinates. Outside the frame is black.
    __device__ Colour sample(float x, float y) const {
        x = clamp(x - 0.5f, -1, width), y = clamp(y - 0.5f, -1, height);
        const int left = floorf(x), top = floorf(y);
        Colour sum = {};
        for (int row = top; row <= top + 1; ++row)
            for (int column = left; column <= left + 1; ++column) {
                if (row < 0 || row >= height || column < 0 || column >= width) continue;
                const float weight = (1 - fabsf(x - column)) * (1 - fabsf(y - row));
                const Colour colour = pixel(column, row);
                for (int channel = 0; channel < 3; ++channel) sum.bgr[channel] += weight * colour.bgr[channel];
            }
        return sum;
    }
};

__device__ inline void store(Colour colour, byte* pixel) {
    for (int channel = 0; channel < 3; ++channel) pixel[channel] = colour.bgr[channel] + 0.5f;
}
