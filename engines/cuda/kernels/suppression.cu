// Non-maximum suppression, of boxes and of poses. Twin: engines/cpu/suppression.py.
#include "common.cuh"

// Of `count` things ranked best first, leaves `alive` those in conflict with no better survivor. For a whole block.
template <typename Conflict>
__device__ void find_survivors(int count, bool* alive, Conflict conflict) {
    for (int index = threadIdx.x; index < count; index += THREADS) alive[index] = true;
    __syncthreads();
    for (int best = 0; best < count; ++best) {
        if (!alive[best]) continue;  // the same for every thread: only later entries are being written
        for (int other = best + 1 + threadIdx.x; other < count; other += THREADS)
            if (conflict(best, other)) alive[other] = false;
        __syncthreads();
    }
    __syncthreads();
}

__device__ inline float box_overlap(Box a, Box b) {
    const float shared = fmaxf(fminf(a.right, b.right) - fmaxf(a.left, b.left), 0) *
                         fmaxf(fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top), 0);
    return shared / fmaxf(a.area() + b.area() - shared, 1e-9f);
}

// One block. `wanted` is raised to the number of boxes that there are, which may exceed `slots`.
KERNEL add_boxes(const Box* tracked, int slots, const Box* found, const int* peak_count, float most_overlap, Box* boxes,
                 int* wanted) {
    __shared__ bool alive[MOST_PEAKS];
    const int count = min(*peak_count, MOST_PEAKS);
    find_survivors(count, alive, [=](int a, int b) { return box_overlap(found[a], found[b]) > most_overlap; });
    for (int index = threadIdx.x; index < count; index += THREADS) {
        alive[index] = alive[index] && found[index].holds_a_pixel();
        for (int slot = 0; slot < slots && alive[index]; ++slot)
            alive[index] = box_overlap(found[index], tracked[slot]) <= most_overlap;
    }
    for (int slot = threadIdx.x; slot < slots; slot += THREADS) boxes[slot] = tracked[slot];
    __syncthreads();
    if (threadIdx.x != 0) return;
    int next = 0;
    while (next < slots && tracked[next].width() > 0) ++next;
    for (int index = 0; index < count; ++index) {
        if (!alive[index]) continue;
        if (next < slots) boxes[next] = found[index];
        ++next;
    }
    *wanted = max(*wanted, next);
}

// Keypoint similarity over the joints that both poses are sure of. A thread for each pair.
KERNEL compare_poses(const Pose* poses, int slots, const float* sigmas, float* similarities) {
    if (thread_number() >= slots * slots) return;
    const Pose &a = poses[thread_number() / slots], &b = poses[thread_number() % slots];
    const float area = (a.box.area() + b.box.area()) * BODY_SHARE_OF_BOX / 2 + 1e-6f;
    float agreement = 0, weights = 1e-9f;
    for (int joint = 0; joint < JOINTS; ++joint) {
        const Keypoint p = a.keypoints[joint], q = b.keypoints[joint];
        const float squared = (p.x - q.x) * (p.x - q.x) + (p.y - q.y) * (p.y - q.y), weight = fminf(p.score, q.score);
        agreement += weight * expf(-squared / (8 * sigmas[joint] * sigmas[joint] * area));
        weights += weight;
    }
    similarities[thread_number()] = agreement / weights;
}

// One block. `kept` gets the survivors, best first, and then empty slots.
KERNEL suppress_poses(const Pose* poses, int slots, const float* similarities, float lowest, float most_alike, Pose* kept) {
    __shared__ int order[MOST_PEOPLE];
    __shared__ bool alive[MOST_PEOPLE];
    int count = 0;
    for (int slot = 0; slot < slots; ++slot) count += poses[slot].score >= lowest;
    for (int slot = threadIdx.x; slot < slots; slot += THREADS) {
        if (!(poses[slot].score >= lowest)) continue;
        int rank = 0;
        for (int other = 0; other < slots; ++other) rank += ranks_before(poses[other].score, other, poses[slot].score, slot);
        order[rank] = slot;
    }
    find_survivors(count, alive, [&](int a, int b) { return similarities[order[a] * slots + order[b]] > most_alike; });
    for (int place = threadIdx.x; place < slots; place += THREADS) {
        int rank = 0;
        for (int before = place; rank < count && (!alive[rank] || before > 0); ++rank) before -= alive[rank];
        kept[place] = rank < count ? poses[order[rank]] : Pose{};
    }
}

// A thread for each slot.
KERNEL boxes_of(const Pose* poses, int slots, Box* boxes) {
    if (thread_number() < slots) boxes[thread_number()] = poses[thread_number()].box;
}
