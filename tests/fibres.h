// Enough of CUDA to run one-warp blocks on a CPU. Each lane is a fibre that runs until it has to
// wait for the others, so a missing barrier lets it read what they have not written yet.
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <ucontext.h>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(threads)
#define __align__(bytes) alignas(bytes)
#define __expf expf
#define __logf logf
#define __popc __builtin_popcount

struct float2 { float x, y; };
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static ucontext_t scheduler, fibres[32];
static unsigned posted[2][32], turns[32];  // two sets, as a lane may be one exchange ahead
static int finished;
static std::function<void()> body;

inline void __syncwarp() { swapcontext(&fibres[threadIdx.x], &scheduler); }

template <class T> const unsigned* exchange(T value) {
    unsigned* set = posted[turns[threadIdx.x]++ & 1];
    memcpy(set + threadIdx.x, &value, 4);
    __syncwarp();
    return set;
}
template <class T> T __shfl_sync(unsigned, T value, int lane) {
    memcpy(&value, exchange(value) + lane, 4);
    return value;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
    return __shfl_sync(mask, value, threadIdx.x ^ bits);
}
inline unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned* votes = exchange((unsigned)vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
    return bits;
}
template <class T> T atomicAdd(T* place, T value) { return std::exchange(*place, *place + value); }
template <class T> T __ldcg(const T* place) { return *place; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float2 make_float2(float x, float y) { return {x, y}; }

// Returns 0, or 1 for arguments that do not fit the kernel, or 2 for lanes that parted ways.
template <class... Types, size_t... I>
int launch(void (*kernel)(Types...), std::index_sequence<I...>, int blocks, int backwards,
           int count, void** values, const int* sizes) {
    if (count != sizeof...(Types) || ((sizes[I] != sizeof(Types)) || ...)) return 1;
    static std::vector<char> stacks(32 << 18);
    body = [&] { kernel(*(Types*)values[I]...); };
    gridDim.x = blocks;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
        for (int lane = 0; lane < 32; lane++) {
            getcontext(&fibres[lane]);
            fibres[lane].uc_stack.ss_sp = &stacks[lane << 18];
            fibres[lane].uc_stack.ss_size = 1 << 18;
            fibres[lane].uc_link = &scheduler;
            makecontext(&fibres[lane], [] { body(); finished++; }, 0);
        }
        for (finished = 0; !finished;)
            for (int turn = 0; turn < 32; turn++)
                swapcontext(&scheduler, &fibres[threadIdx.x = backwards ? 31 - turn : turn]);
        if (finished != 32) return 2;
    }
    return 0;
}
template <class... Types> auto indices(void (*)(Types...)) { return std::index_sequence_for<Types...>(); }

#define EXPOSE(kernel)                                                                     \
    extern "C" int run_##kernel(int blocks, int backwards, int n, void** values, int* sizes) { \
        return launch(kernel, indices(kernel), blocks, backwards, n, values, sizes);       \
    }
