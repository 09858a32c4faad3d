// Runs unchanged CUDA text on the host, one block at a time.
//
// A kernel that synchronises gets a fibre for each thread. A warp runs as far as it can before the
// next one starts, and blocks take their threads in both orders, so a missing barrier shows.
// Nothing runs at the same time, so a missing atomic does not.
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator_ {

enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };
struct Thread { void *resume[5]; dim3 index; State state; char value[8]; };
constexpr int WARP = 32, MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 1 << 17;

static Thread threads[MOST_THREADS];
static int count, current;
static void *scheduler[5];
static void (*body)();
static void **arguments;

// `swapcontext` would make a system call at each switch.
__attribute__((noinline)) static void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) static void transfer(void **from, void **to) {
    if (!__builtin_setjmp(from)) jump(to);
}

static void wait(State state) {
    threads[current].state = state;
    transfer(threads[current].resume, scheduler);
}

// It serves the same thread of every block.
static void fibre() {
    for (;;) {
        wait(DONE);
        body();
    }
}

__attribute__((noinline)) static void start_fibre(char *stack) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_link = nullptr;
    makecontext(&context, fibre, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Moves the threads that wait in `state` on, if all of them do.
static bool release(int first, int last, State state) {
    for (int t = first; t < last; t++)
        if (threads[t].state != state) return false;
    for (int t = first; t < last; t++) threads[t].state = READY;
    return true;
}

static void run_warp(int first, int last, bool backwards) {
    do {
        for (int k = first; k < last; k++) {
            current = backwards ? first + last - 1 - k : k;
            threadIdx = threads[current].index;
            if (threads[current].state == READY) transfer(scheduler, threads[current].resume);
        }
    } while (release(first, last, AT_SHUFFLE));
}

// False if the threads wait for each other at different places.
static bool run_fibres(bool backwards) {
    int warps = (count + WARP - 1) / WARP;
    for (int t = 0; t < count; t++) threads[t].state = READY;
    do {
        for (int k = 0; k < warps; k++) {
            int first = (backwards ? warps - 1 - k : k) * WARP;
            run_warp(first, first + WARP < count ? first + WARP : count, backwards);
        }
    } while (release(0, count, AT_BARRIER));
    return release(0, count, DONE);
}

static int launch(const unsigned *shape, bool backwards, bool synchronises) {
    gridDim = {shape[0], shape[1], shape[2]};
    blockDim = {shape[3], shape[4], shape[5]};
    count = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned t = 0; t < count; t++)
        threads[t].index = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
    struct Stacks { char *memory; ~Stacks() { free(memory); } };
    Stacks stacks{(char *)malloc(synchronises ? count * STACK_BYTES : 1)};
    for (current = 0; current < count && synchronises; current++)
        start_fibre(stacks.memory + current * STACK_BYTES);
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++, backwards = !backwards) {
                if (synchronises && !run_fibres(backwards)) return 1;
                for (unsigned k = 0; k < count && !synchronises; k++) {
                    threadIdx = threads[backwards ? count - 1 - k : k].index;
                    body();
                }
            }
    return 0;
}

template <class... Types, size_t... Positions>
static void apply(void (*kernel)(Types...), std::index_sequence<Positions...>) {
    kernel(*static_cast<Types *>(arguments[Positions])...);
}

template <class... Types> static void apply(void (*kernel)(Types...)) {
    apply(kernel, std::index_sequence_for<Types...>{});
}

}  // namespace emulator_

static void __syncthreads() { emulator_::wait(emulator_::AT_BARRIER); }

template <class T> static T __shfl_down_sync(unsigned, T value, unsigned distance) {
    using namespace emulator_;
    memcpy(threads[current].value, &value, sizeof value);
    wait(AT_SHUFFLE);
    if (current % WARP + distance < WARP) memcpy(&value, threads[current + distance].value, sizeof value);
    wait(AT_SHUFFLE);
    return value;
}

static float __int_as_float(int bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#define ATOMIC(name, updated) \
    template <class T> static T name(T *place, T value) { T old = *place; *place = updated; return old; }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicExch, value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)

template <class T> static T atomicCAS(T *place, T expected, T value) {
    T old = *place;
    if (old == expected) *place = value;
    return old;
}

#define EMULATE(kernel, synchronises) \
    extern "C" int emulate(const unsigned *shape, void **arguments, int backwards) { \
        emulator_::arguments = arguments; \
        emulator_::body = [] { emulator_::apply(kernel); }; \
        return emulator_::launch(shape, backwards, synchronises); \
    }
