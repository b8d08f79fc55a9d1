// Enough of CUDA to run one-warp blocks on a CPU. Each lane is a fibre that runs until it has to
// wait for the others, so a missing barrier lets it read what they have not written yet.
#undef _FORTIFY_SOURCE  // it forbids a jump from one stack to another
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>
#include <utility>

// Each kernel is compiled anew, and <cmath> would take most of that time.
extern "C" float expf(float), logf(float), sqrtf(float), fabsf(float), fmaxf(float, float),
    fminf(float, float);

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
// swapcontext makes a system call at every switch, so a context only starts a fibre.
static jmp_buf scheduler, fibres[32];
static char stacks[32][1 << 18];
static unsigned posted[2][32], turns[32];  // two sets, as a lane may be one exchange ahead
static int finished;

inline void __syncwarp() {
    if (!_setjmp(fibres[threadIdx.x])) _longjmp(scheduler, 1);
}
static void resume(int lane) {
    threadIdx.x = lane;
    if (!_setjmp(scheduler)) _longjmp(fibres[lane], 1);
}
static void start(int lane, void (*body)()) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[lane];
    context.uc_stack.ss_size = sizeof stacks[lane];
    makecontext(&context, body, 0);
    threadIdx.x = lane;
    if (!_setjmp(scheduler)) setcontext(&context);
}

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
    static void (*chosen)(Types...);
    static void** arguments;
    chosen = kernel;
    arguments = values;
    auto body = [] {
        __syncwarp();  // until every lane has been started
        chosen(*(Types*)arguments[I]...);
        finished++;
        _longjmp(scheduler, 1);
    };
    gridDim.x = blocks;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
        for (int lane = 0; lane < 32; lane++) start(lane, body);
        for (finished = 0; !finished;)
            for (int turn = 0; turn < 32; turn++) resume(backwards ? 31 - turn : turn);
        if (finished != 32) return 2;
    }
    return 0;
}
template <class... Types> auto indices(void (*)(Types...)) { return std::index_sequence_for<Types...>(); }

#define EXPOSE(kernel)                                                                     \
    extern "C" int run_##kernel(int blocks, int backwards, int n, void** values, int* sizes) { \
        return launch(kernel, indices(kernel), blocks, backwards, n, values, sizes);       \
    }
