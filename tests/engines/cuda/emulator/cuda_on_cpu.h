// Runs CUDA C on the CPU. A block's threads are coroutines that take turns between barriers, so a
// missing barrier gives a wrong result every time. Blocks run one after another.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

using std::abs, std::max, std::min;

inline struct { unsigned x; } threadIdx, blockIdx;

inline int atomicAdd(int* address, int value) { return (*address += value) - value; }

namespace emulator {

struct Coroutine {
    jmp_buf place;
    bool waiting;
    std::vector<char> stack = std::vector<char>(64 << 10);
};

inline std::vector<Coroutine> coroutines;
inline Coroutine* running;
inline jmp_buf scheduler;
inline const std::function<void()>* kernel;
inline unsigned block_size, started;
inline bool backwards;

// One coroutine runs thread after thread until one of them meets a barrier.
inline void run_threads() {
    while (started < block_size) {
        threadIdx.x = backwards ? block_size - ++started : started++;
        (*kernel)();
    }
    running->waiting = false;
    _longjmp(scheduler, 1);
}

[[gnu::noinline]] inline void start(Coroutine& coroutine) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {coroutine.stack.data(), 0, coroutine.stack.size()};
    makecontext(&context, run_threads, 0);
    running = &coroutine;
    if (!_setjmp(scheduler)) setcontext(&context);
}

[[gnu::noinline]] inline void resume(Coroutine& coroutine) {
    running = &coroutine;
    if (!_setjmp(scheduler)) _longjmp(coroutine.place, 1);
}

// Alternate blocks run their threads in opposite orders, and so do alternate launches.
inline void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body) {
    coroutines.resize(threads);
    kernel = &body, block_size = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        unsigned used = started = 0;
        while (started < threads) start(coroutines[used++]);
        for (bool waited = true; waited;) {
            waited = false;
            for (unsigned index = 0; index < used; ++index)
                if (coroutines[index].waiting) waited = true, resume(coroutines[index]);
        }
        backwards = !backwards;
    }
    backwards ^= blocks % 2 == 0;
}

}  // namespace emulator

[[gnu::noinline]] inline void __syncthreads() {
    const volatile unsigned own = threadIdx.x;
    emulator::running->waiting = true;
    if (!_setjmp(emulator::running->place)) _longjmp(emulator::scheduler, 1);
    threadIdx.x = own;
}
