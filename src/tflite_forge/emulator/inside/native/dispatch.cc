// Runs a grid of threads on one core. Where a shader has barriers, each thread of a group has its own stack.
#include "gpu.h"

using Kernel = void (*)(Bindings *);
enum { MAX_THREADS = 1024, STACK_WORDS = 8200, SAVED_REGISTERS = 6, SIMD_WIDTH = 32 };

struct Fiber : Thread {
  void **saved_stack_pointer;  // Null after the fiber has finished.
  alignas(16) void *stack[STACK_WORDS];
};

Thread *running_thread;
static Fiber fibers[MAX_THREADS];
static void **scheduler;
static Kernel kernel;
static Bindings *bindings;

[[gnu::naked]] static void switch_stacks(void ***save, void **resume) {
  asm("push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi);"
      "mov %rsi, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");
}

void yield_thread() { switch_stacks(&static_cast<Fiber *>(running_thread)->saved_stack_pointer, scheduler); }

static void run_fiber() {
  kernel(bindings);
  void **unused;
  static_cast<Fiber *>(running_thread)->saved_stack_pointer = nullptr;
  switch_stacks(&unused, scheduler);
}

static void run_round_robin(unsigned thread_count) {
  for (Fiber *fiber = fibers; fiber < fibers + thread_count; fiber++) {
    void **return_address = fiber->stack + STACK_WORDS - 2;
    *return_address = reinterpret_cast<void *>(run_fiber);
    fiber->saved_stack_pointer = return_address - SAVED_REGISTERS;
  }
  for (unsigned unfinished_count = thread_count; unfinished_count;) {
    for (Fiber *fiber = fibers; fiber < fibers + thread_count; fiber++) {
      if (!fiber->saved_stack_pointer) continue;
      running_thread = fiber;
      switch_stacks(&scheduler, fiber->saved_stack_pointer);
      unfinished_count -= !fiber->saved_stack_pointer;
    }
  }
}

extern "C" void dispatch(Kernel function, Bindings *kernel_bindings, const unsigned sizes[6], bool has_barriers) {
  kernel = function, bindings = kernel_bindings;
  const vec<unsigned, 3> grid = {sizes[0], sizes[1], sizes[2]}, shape = {sizes[3], sizes[4], sizes[5]};
  const auto get_position = [](unsigned index, vec<unsigned, 3> extent) {
    return vec<unsigned, 3>{index % extent.x, index / extent.x % extent.y, index / extent.x / extent.y};
  };
  const unsigned thread_count = shape.x * shape.y * shape.z;
  for (unsigned group_index = 0; group_index < grid.x * grid.y * grid.z; group_index++) {
    const auto group = get_position(group_index, grid);
    for (unsigned index = 0; index < thread_count; index++) {
      const auto local = get_position(index, shape);
      running_thread = fibers + (has_barriers ? index : 0);
      *running_thread = {group * shape + local, local, group, shape, index % SIMD_WIDTH};
      if (!has_barriers) kernel(bindings);
    }
    if (has_barriers) run_round_robin(thread_count);
  }
}
