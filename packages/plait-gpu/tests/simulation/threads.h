// CUDA's blocks, threads, shared memory and barriers, so that a kernel's source runs on the CPU.
//
// Each thread is a coroutine that runs until it reaches a barrier. Blocks run one after another, and
// every other block runs its threads backwards, so that a missing barrier gives a wrong result.

#undef _FORTIFY_SOURCE  // It refuses a jump from one stack to another.

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __shared__ static

struct Dimensions { unsigned x, y; };
static Dimensions gridDim, blockDim, blockIdx, threadIdx;

inline float rsqrt(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

namespace simulation {

enum State { READY, AT_BARRIER, AT_SHUFFLE, FINISHED };
constexpr unsigned MOST_THREADS = 1024, WARP = 32;

struct Thread {
    jmp_buf place;
    bool has_begun;
    State state;
    double offered, exchanged;
    char stack[1 << 15];
};

static Thread threads[MOST_THREADS];
static jmp_buf scheduler;
static unsigned current;
static bool is_direct, has_diverged;
static void (*body)();

inline void enter(unsigned thread) {
    current = thread;
    threadIdx = {thread % blockDim.x, thread / blockDim.x};
}

inline void pause(State state) {
    threads[current].state = state;
    if (is_direct) has_diverged = true;
    else if (!_setjmp(threads[current].place)) _longjmp(scheduler, 1);
}

inline void serve_blocks() {
    while (true) {
        body();
        pause(FINISHED);
    }
}

// Run the current thread until it pauses. Unlike swapcontext, a jump needs no system call.
inline void resume() {
    if (_setjmp(scheduler)) return;
    Thread& thread = threads[current];
    if (thread.has_begun) _longjmp(thread.place, 1);
    thread.has_begun = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {thread.stack, 0, sizeof thread.stack};
    makecontext(&context, serve_blocks, 0);
    setcontext(&context);
}

// Let a group of threads go on, if all of them have reached the same sort of barrier.
inline bool release(unsigned first, unsigned count, State state) {
    for (unsigned at = first; at < first + count; at++) {
        if (threads[at].state != state) return false;
    }
    for (unsigned at = first; at < first + count; at++) {
        threads[at].state = READY;
        threads[at].exchanged = threads[at].offered;
    }
    return true;
}

inline void run_block(bool backwards) {
    const unsigned count = blockDim.x * blockDim.y;
    for (unsigned turn = 0; is_direct && turn < count; turn++) {
        enter(backwards ? count - 1 - turn : turn);
        body();
    }
    if (is_direct) return;
    for (unsigned at = 0; at < count; at++) {
        threads[at].has_begun &= threads[at].state == FINISHED;  // Or it is stuck at a barrier.
        threads[at].state = READY;
    }
    for (bool has_moved = true; has_moved;) {
        for (unsigned turn = 0; turn < count; turn++) {
            enter(backwards ? count - 1 - turn : turn);
            if (threads[current].state == READY) resume();
        }
        has_moved = release(0, count, AT_BARRIER);
        for (unsigned at = 0; at < count; at += WARP) has_moved |= release(at, WARP, AT_SHUFFLE);
    }
    for (unsigned at = 0; at < count; at++) has_diverged |= threads[at].state != FINISHED;
}

// Describe a parameter as the launcher describes an argument, so that the two can be compared.
template <typename T>
constexpr long code_of() {
    using Item = std::remove_pointer_t<T>;
    const long kind = std::is_class_v<Item> ? 'V' : std::is_floating_point_v<Item> ? 'f' : 'i';
    return (sizeof(Item) * 256 + kind) * (std::is_pointer_v<T> ? -1 : 1);
}

enum Outcome { DONE, WRONG_ARGUMENTS, DIVERGED };

// As in the driver's own launch, each argument is given by the address of its value.
template <typename... Parameters, size_t... At>
Outcome launch(
    void (*kernel)(Parameters...), std::index_sequence<At...>, const unsigned* shape, int count,
    const long* codes, void** values
) {
    if (count != sizeof...(At)) return WRONG_ARGUMENTS;
    if (!((codes[At] ? codes[At] == code_of<Parameters>() : code_of<Parameters>() < 0) && ...)) {
        return WRONG_ARGUMENTS;
    }
    static void (*launched)(Parameters...);
    static void** arguments;
    launched = kernel, arguments = values;
    body = [] { launched(*static_cast<Parameters*>(arguments[At])...); };
    gridDim = {shape[0], shape[1]}, blockDim = {shape[2], shape[3]};
    has_diverged = false;
    is_direct = blockDim.y == 1;  // These kernels have no barriers, and plain calls are far faster.
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
            run_block((blockIdx.x + blockIdx.y) % 2);
        }
    }
    return has_diverged ? DIVERGED : DONE;
}

template <typename... Parameters>
constexpr auto positions(void (*)(Parameters...)) {
    return std::index_sequence_for<Parameters...>();
}

}  // namespace simulation

inline void __syncthreads() { simulation::pause(simulation::AT_BARRIER); }

template <typename T>
T __shfl_xor_sync(unsigned, T value, int lanes) {
    using namespace simulation;
    threads[current].offered = value;
    pause(AT_SHUFFLE);
    return threads[current ^ lanes].exchanged;
}

#define EXPORT(name)                                                                           \
    extern "C" int launch_##name(unsigned* shape, int count, long* codes, void** values) {     \
        return simulation::launch(name, simulation::positions(name), shape, count, codes, values); \
    }
