// A stand-in for libcuda, for tests only. It runs the source of edgerun's kernels on the CPU, one thread after another and
// last first. It is no GPU: it runs neither PTX nor a cubin, and says nothing of speed.
//
// STAND_IN_VERSION is the driver's version, and STAND_IN_MEMORY the bytes that it has. CUDA_VISIBLE_DEVICES is heeded by
// counting its entries. `stand_in_memory_in_use` and `stand_in_launches` are for tests to ask.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>

#define __device__
#define __global__
using std::max;
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;

static int __dp4a(int a, int b, int sum) {
    unsigned total = sum;
    for (int shift = 0; shift < 32; shift += 8) total += (signed char)(a >> shift) * (signed char)(b >> shift);
    return total;
}
static int __clzll(long long value) { return value ? __builtin_clzll(value) : 64; }
static double __dmul_rn(double a, double b) { return a * b; }
static float __fmul_rn(float a, float b) { return a * b; }
static float __fadd_rn(float a, float b) { return a + b; }

#include "../../drivers/cuda/src/kernels.cu"

enum Status { OK, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500 };

static std::mutex lock;
static std::map<char *, size_t> blocks;
static std::atomic<size_t> launches;
static thread_local void *current;

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

static int device_count() {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    return !list ? 1 : *list < '0' || *list > '9' ? 0 : 1 + std::count(list, list + strlen(list), ',');
}

// Copies between a place in a block and the host, if the context is current and all of it is within the block.
static Status transfer(char *on_device, void *to, const void *from, size_t length) {
    std::lock_guard<std::mutex> guard(lock);
    auto block = blocks.upper_bound(on_device);
    if (!current) return INVALID_CONTEXT;
    if (block == blocks.begin() || on_device + length > std::prev(block)->first + std::prev(block)->second) return INVALID_VALUE;
    if (length) memcpy(to, from, length);
    return OK;
}

extern "C" {

size_t stand_in_launches() { return launches; }

size_t stand_in_memory_in_use() {
    std::lock_guard<std::mutex> guard(lock);
    size_t total = 0;
    for (auto &block : blocks) total += block.second;
    return total;
}

Status cuDriverGetVersion(int *version) { return *version = setting("STAND_IN_VERSION", 13000), OK; }
Status cuInit(unsigned) { return device_count() ? OK : NO_DEVICE; }
Status cuDeviceGetCount(int *count) { return *count = device_count(), OK; }
Status cuDeviceGet(int *device, int index) { return *device = index, index < device_count() ? OK : INVALID_VALUE; }
Status cuDeviceGetName(char *name, int room, int) { return snprintf(name, room, "a stand-in that is no GPU"), OK; }
// Attribute 75 is the major compute capability.
Status cuDeviceGetAttribute(int *value, int attribute, int) { return *value = attribute == 75 ? 8 : 0, OK; }
Status cuDevicePrimaryCtxRetain(void **context, int) { return *context = &blocks, OK; }
Status cuDevicePrimaryCtxRelease_v2(int) { return OK; }
// A real driver keeps a stack. Here a second push fails, so that a context that was not restored is noticed.
Status cuCtxPushCurrent_v2(void *context) { return current ? INVALID_CONTEXT : (current = context, OK); }
Status cuCtxPopCurrent_v2(void **context) { return *context = current, current = nullptr, OK; }
Status cuModuleLoadData(void **module, const char *code) { return *module = &blocks, memcmp(code, "\177ELF", 4) ? INVALID_IMAGE : OK; }
Status cuModuleUnload(void *) { return OK; }

Status cuModuleGetFunction(void **function, void *, const char *name) {
    Dl_info self;
    dladdr((void *)stand_in_launches, &self);
    *function = dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
    return *function ? OK : NOT_FOUND;
}

Status cuMemAlloc_v2(char **block, size_t length) {
    if (!current) return INVALID_CONTEXT;
    if (stand_in_memory_in_use() + length > (size_t)setting("STAND_IN_MEMORY", 1l << 32)) return OUT_OF_MEMORY;
    std::lock_guard<std::mutex> guard(lock);
    blocks[*block = (char *)memset(malloc(length), 0xa5, length)] = length;
    return OK;
}

Status cuMemFree_v2(char *block) {
    std::lock_guard<std::mutex> guard(lock);
    return blocks.erase(block) ? free(block), OK : INVALID_VALUE;
}

Status cuMemcpyHtoD_v2(char *to, const void *from, size_t length) { return transfer(to, to, from, length); }
Status cuMemcpyDtoH_v2(void *to, char *from, size_t length) { return transfer(from, to, from, length); }

Status cuLaunchKernel(void (*kernel)(u8 *, u32), unsigned grid, unsigned grid_y, unsigned grid_z, unsigned block, unsigned block_y,
                      unsigned block_z, unsigned, void *, void **arguments, void **) {
    if (!current) return INVALID_CONTEXT;
    if (grid == 0 || block == 0 || block > 1024 || grid_y * grid_z * block_y * block_z != 1) return INVALID_VALUE;
    launches++, blockDim.x = block;
    for (blockIdx.x = grid; blockIdx.x--;) {
        for (threadIdx.x = block; threadIdx.x--;) kernel(*(u8 **)arguments[0], *(u32 *)arguments[1]);
    }
    return OK;
}
}
