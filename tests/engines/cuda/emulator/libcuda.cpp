// A stand-in for the NVIDIA driver, which the real cuda-bindings and PyCUDA load. It is strict where
// the driver is: calls need a current context, work waits in its stream until that is synchronised,
// and a capture refuses what a graph cannot hold. New memory is NaN, and ends at a page that faults.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "cuda_on_cpu.h"

using Work = std::function<void()>;
using Graph = std::vector<Work>;
// Takes a kernel's arguments, as a list of pointers or packed in one buffer.
using Kernel = std::function<Work(void**, char*)>;

template <typename... Arguments>
Kernel wrap(void (*kernel)(Arguments...)) {
    return [kernel](void** list, char* packed) -> Work {
        size_t offset = 0;
        auto next = [&]<typename T>() {
            offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
            return *(T*)(list ? *list++ : packed + offset - sizeof(T));
        };
        std::tuple<Arguments...> values{next.template operator()<Arguments>()...};
        return [kernel, values] { std::apply(kernel, values); };
    };
}

#include "all_kernels.h"  // includes every kernel, and defines `kernels`

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_IN_CAPTURE = 900 };

struct Stream {
    Graph queue;
    Graph* capture = nullptr;
    std::mutex running;
};

struct Block {
    size_t size;
    bool pinned;
};

static std::mutex state, device;
static std::map<char*, Block> blocks;
static thread_local int contexts;

extern "C" {

// The tests read and set these.
struct {
    long present = 1, version = 99000, memory_left = 1L << 40;
    long allocations, launches, graph_launches, bytes_up, bytes_down;
} emulated;

#define IN_CONTEXT if (!contexts) return INVALID_CONTEXT

static int enqueue(Stream* stream, Work work) {
    IN_CONTEXT;
    std::lock_guard lock(state);
    (stream->capture ? *stream->capture : stream->queue).push_back(work);
    return OK;
}

static size_t whole_pages(size_t size) { return (size + 4095) / 4096 * 4096; }

static int allocate(char** address, size_t size, bool pinned) {
    IN_CONTEXT;
    std::lock_guard lock(state);
    if (!size) return INVALID_VALUE;
    if (!pinned && (long)size > emulated.memory_left) return OUT_OF_MEMORY;
    char* pages = (char*)mmap(nullptr, whole_pages(size) + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + whole_pages(size), 4096, PROT_NONE);
    *address = (char*)memset(pages + (whole_pages(size) - size) / 8 * 8, 0xff, size);
    blocks[*address] = {size, pinned};
    emulated.allocations += !pinned;
    return OK;
}

static int release(char* address) {
    IN_CONTEXT;
    std::lock_guard lock(state);
    const auto block = blocks.extract(address);
    if (!block) return INVALID_VALUE;
    emulated.allocations -= !block.mapped().pinned;
    return munmap(address - (uintptr_t)address % 4096, whole_pages(block.mapped().size) + 4096);
}

static bool holds(char* address, size_t size, bool pinned) {
    std::lock_guard lock(state);
    auto block = blocks.upper_bound(address);
    return block != blocks.begin() && (--block)->second.pinned == pinned && address + size <= block->first + block->second.size;
}

int cuInit(unsigned) { return emulated.present ? OK : NO_DEVICE; }
int cuDriverGetVersion(int* version) { return *version = emulated.version, OK; }
int cuDeviceGet(int* handle, int) { return *handle = 0, OK; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Emulated GPU"), OK; }
int cuDeviceGetAttribute(int* value, int attribute, int) { return *value = attribute == 75 ? 9 : 0, OK; }
int cuDeviceComputeCapability(int* major, int* minor, int) { return *major = 9, *minor = 0, OK; }
int cuGetErrorString(int code, const char** text) { return *text = code == NO_DEVICE ? "no CUDA-capable device" : "error", OK; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &device, OK; }
int cuDevicePrimaryCtxRelease_v2(int) { return OK; }
int cuCtxPushCurrent_v2(void*) { return ++contexts, OK; }
int cuCtxPopCurrent_v2(void** context) { IN_CONTEXT; return *context = &device, --contexts, OK; }
int cuCtxSynchronize() { IN_CONTEXT; return OK; }
int cuCtxDetach(void*) { return OK; }
int cuGetExportTable(const void**, const void*) { return NOT_FOUND; }  // NVRTC and the CUDA runtime ask

int cuMemAlloc_v2(char** address, size_t size) { return allocate(address, size, false); }
int cuMemHostAlloc(char** address, size_t size, unsigned) { return allocate(address, size, true); }
int cuMemFree_v2(char* address) { return release(address); }
int cuMemFreeHost(char* address) { return release(address); }

int cuStreamCreate(Stream** stream, unsigned) { IN_CONTEXT; return *stream = new Stream, OK; }
int cuStreamDestroy_v2(Stream* stream) { IN_CONTEXT; return delete stream, OK; }

int cuStreamSynchronize(Stream* stream) {
    IN_CONTEXT;
    if ((uintptr_t)stream <= 2) return OK;  // the default streams
    if (stream->capture) return NOT_IN_CAPTURE;
    std::lock_guard running(stream->running);
    Graph queue;
    { std::lock_guard lock(state); queue.swap(stream->queue); }
    for (const Work& work : queue) work();
    return OK;
}

int cuMemcpyHtoDAsync_v2(char* target, char* source, size_t size, Stream* stream) {
    if (!holds(target, size, false)) return INVALID_VALUE;
    const auto copy = [=](const char* from) { memcpy(target, from, size), emulated.bytes_up += size; };
    if (holds(source, size, true)) return enqueue(stream, [=] { copy(source); });
    if (stream->capture) return NOT_IN_CAPTURE;
    return enqueue(stream, [copy, staged = std::string(source, size)] { copy(staged.data()); });
}

int cuMemcpyDtoHAsync_v2(char* target, char* source, size_t size, Stream* stream) {
    if (!holds(source, size, false)) return INVALID_VALUE;
    if (stream->capture && !holds(target, size, true)) return NOT_IN_CAPTURE;
    return enqueue(stream, [=] { memcpy(target, source, size), emulated.bytes_down += size; });
}

int cuModuleLoadData(void** module, const char* cubin) { IN_CONTEXT; return *module = &kernels, memcmp(cubin, "\177ELF", 4) != 0; }
int cuModuleLoadDataEx(void** module, const char* cubin, unsigned, void*, void** options) {
    options[1] = options[3] = nullptr;  // the lengths of the logs that PyCUDA asks for
    return cuModuleLoadData(module, cubin);
}
int cuFuncSetBlockShape(Kernel*, int, int, int) { return OK; }
int cuModuleUnload(void*) { return OK; }
int cuModuleGetFunction(Kernel** kernel, void*, const char* name) {
    IN_CONTEXT;
    return kernels.count(name) ? *kernel = &kernels[name], OK : NOT_FOUND;
}

int cuLaunchKernel(Kernel* kernel, unsigned grid, unsigned grid_y, unsigned grid_z, unsigned block, unsigned block_y,
                   unsigned block_z, unsigned, Stream* stream, void** list, void** extra) {
    if (!grid || block != THREADS || grid_y * grid_z * block_y * block_z != 1) return INVALID_VALUE;
    ++emulated.launches;
    return enqueue(stream, [=, body = (*kernel)(list, extra ? (char*)extra[1] : nullptr)] {
        std::lock_guard lock(device);
        emulator::run_grid(grid, block, body);
    });
}

int cuLaunchHostFunc(Stream* stream, void (*function)(void*), void* data) { return enqueue(stream, [=] { function(data); }); }

int cuStreamBeginCapture_v2(Stream* stream, int) { IN_CONTEXT; return stream->capture = new Graph, OK; }
int cuStreamEndCapture(Stream* stream, Graph** graph) { IN_CONTEXT; return *graph = stream->capture, stream->capture = nullptr, OK; }
int cuGraphInstantiateWithFlags(Graph** ready, Graph* graph, unsigned long long) { IN_CONTEXT; return *ready = new Graph(*graph), OK; }
int cuGraphDestroy(Graph* graph) { return delete graph, OK; }
int cuGraphExecDestroy(Graph* ready) { return delete ready, OK; }
int cuGraphLaunch(Graph* ready, Stream* stream) {
    ++emulated.graph_launches;
    return enqueue(stream, [ready] { for (const Work& work : *ready) work(); });
}

int cuGetProcAddress_v2(const char* name, void** function, int, uint64_t, int*) {
    static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *function = dlsym(self, (std::string(name) + "_v2").c_str());
    if (!*function) *function = dlsym(self, name);
    return OK;
}
}
