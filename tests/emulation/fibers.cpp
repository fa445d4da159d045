// This file is built without instrumentation, and tells the sanitizers what they need to know.
#include "fibers.hpp"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#if defined(EMULATION_ASAN)
#include <sanitizer/common_interface_defs.h>
#elif defined(EMULATION_TSAN)
#include <sanitizer/tsan_interface.h>
#endif

namespace emulation {
namespace {

constexpr int kWarp = 32;
constexpr int kMostValues = 6;
constexpr std::size_t kStackBytes = std::size_t{256} * 1024;

struct Barrier {
  int arrived = 0;
  long passed = 0;
  char clocks[2] = {};  // for TSan; two, or a fast thread's next arrival would order a slow one
};

struct Context {
  ucontext_t state{};
  jmp_buf jump{};
  bool can_jump = false;
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
  void* tsan = nullptr;
};

struct Fiber : Context {
  std::unique_ptr<char[]> memory{new char[kStackBytes]};
  int index = 0;
  bool is_done = true;
  const Barrier* awaited = nullptr;
  long awaited_pass = 0;

  bool can_run() const {
    return !is_done && (awaited == nullptr || awaited->passed > awaited_pass);
  }
};

struct Warp {
  Barrier barrier;
  double values[2][kWarp][kMostValues] = {};
};

struct Launch {
  std::function<void()> body;
  int blocks = 0;
  int threads = 0;
  bool is_cooperative = false;
  int running = 0;
  Barrier grid;
  std::vector<Barrier> block_barriers;
  std::vector<Warp> warps;
  std::vector<std::vector<double>> shared;
  std::vector<int> order;
  bool is_shuffled = false;
  std::mt19937 generator;
  char edges[2] = {};  // for TSan: the start and the end of the launch
};

Launch launch;
Context host;
Fiber* current = nullptr;

// Fibers are kept for the next launch, since TSan is slow to make them.
std::vector<std::unique_ptr<Fiber>> fibers;

void release([[maybe_unused]] void* clock) {
#ifdef EMULATION_TSAN
  __tsan_release(clock);
#endif
}

void acquire([[maybe_unused]] void* clock) {
#ifdef EMULATION_TSAN
  __tsan_acquire(clock);
#endif
}

void arrive_on_stack([[maybe_unused]] void* fake_stack) {
#ifdef EMULATION_ASAN
  Context from;
  __sanitizer_finish_switch_fiber(fake_stack, &from.stack, &from.stack_bytes);
  if (current != nullptr) {
    host.stack = from.stack;
    host.stack_bytes = from.stack_bytes;
  }
#endif
}

[[gnu::noinline]] void switch_context(Context& from, Context& to) {
#if defined(EMULATION_ASAN)
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  // ASan's own `swapcontext` would clear the stack's red zones.
  volatile bool is_back = false;
  getcontext(&from.state);
  if (!is_back) {
    is_back = true;
    setcontext(&to.state);
  }
  arrive_on_stack(fake_stack);
#elif defined(EMULATION_TSAN)
  __tsan_switch_to_fiber(to.tsan, __tsan_switch_to_fiber_no_sync);
  swapcontext(&from.state, &to.state);
#else
  // `swapcontext` makes a system call, which would take most of the time.
  from.can_jump = true;
  if (_setjmp(from.jump) != 0) return;
  if (to.can_jump) _longjmp(to.jump, 1);
  setcontext(&to.state);
#endif
}

void run_fiber() {
  arrive_on_stack(nullptr);
  while (true) {
    acquire(&launch.edges[0]);
    launch.body();
    release(&launch.edges[1]);
    current->is_done = true;
    --launch.running;
    switch_context(*current, host);
  }
}

std::unique_ptr<Fiber> make_fiber() {
  auto fiber = std::make_unique<Fiber>();
  getcontext(&fiber->state);
  fiber->stack = fiber->state.uc_stack.ss_sp = fiber->memory.get();
  fiber->stack_bytes = fiber->state.uc_stack.ss_size = kStackBytes;
  makecontext(&fiber->state, run_fiber, 0);
#ifdef EMULATION_TSAN
  fiber->tsan = __tsan_create_fiber(0);
#endif
  return fiber;
}

void wait_at(Barrier& barrier, int parties) {
  if (++barrier.arrived == parties) {
    barrier.arrived = 0;
    ++barrier.passed;
    return;
  }
  current->awaited = &barrier;
  current->awaited_pass = barrier.passed;
  switch_context(*current, host);
}

void synchronise(Barrier& barrier, int parties) {
  char* const clock = &barrier.clocks[barrier.passed % 2];
  release(clock);
  wait_at(barrier, parties);
  acquire(clock);
}

// Runs one warp for as long as it can, which lets warps drift as far apart as barriers allow.
bool run_warp(int warp) {
  bool has_run = false;
  for (int rounds = 0, ran = 1; ran > 0 && rounds < 4096; ++rounds) {
    ran = 0;
    for (int lane = 0; lane < kWarp; ++lane) {
      Fiber& fiber = *fibers[warp * kWarp + (launch.order[0] == 0 ? lane : kWarp - 1 - lane)];
      if (!fiber.can_run()) continue;
      fiber.awaited = nullptr;
      current = &fiber;
      switch_context(host, fiber);
      ++ran;
      has_run = true;
    }
  }
  return has_run;
}

// Volatile, so that this does not become a call that the sanitizers intercept.
template <class T>
void copy_unseen(volatile T* to, const volatile T* from, std::size_t count) {
  for (std::size_t k = 0; k < count; ++k) to[k] = from[k];
}

}  // namespace

int thread_index() { return current->index % launch.threads; }
int block_size() { return launch.threads; }
int block_index() { return current->index / launch.threads; }
int block_count() { return launch.blocks; }
double* shared_memory() { return launch.shared[block_index()].data(); }

void sync_block() { synchronise(launch.block_barriers[block_index()], launch.threads); }

void sync_grid() {
  if (!launch.is_cooperative) fail("a grid barrier in a launch that is not cooperative");
  synchronise(launch.grid, launch.blocks * launch.threads);
}

void exchange(const double* mine, int count, double* all) {
  Warp& warp = launch.warps[current->index / kWarp];
  auto& values = warp.values[warp.barrier.passed % 2];
  copy_unseen(values[current->index % kWarp], mine, count);
  wait_at(warp.barrier, kWarp);
  for (std::ptrdiff_t lane = 0; lane < kWarp; ++lane)
    copy_unseen(all + lane * count, values[lane], count);
}

void fail(const char* fault) {
  std::fprintf(stderr, "The emulated GPU met %s\n", fault);
  std::_Exit(EXIT_FAILURE);
}

int setting(const char* variable, int fallback) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::atoi(value) : fallback;
}

void start(std::function<void()> body, int blocks, int threads, int shared_bytes,
           bool is_cooperative) {
  const int count = blocks * threads;
  const int seed = setting("KANTOR_EMULATED_ORDER", 0);
  launch.body = std::move(body);
  launch.blocks = blocks;
  launch.threads = threads;
  launch.is_cooperative = is_cooperative;
  launch.running = count;
  launch.block_barriers.assign(blocks, {});
  launch.warps.assign(count / kWarp, {});
  launch.shared = std::vector(blocks, std::vector<double>(shared_bytes / sizeof(double), NAN));
  launch.order.resize(count / kWarp);
  std::iota(launch.order.begin(), launch.order.end(), 0);
  if (seed == 1) std::ranges::reverse(launch.order);
  launch.is_shuffled = seed > 1;
  launch.generator.seed(seed);

  while (std::ssize(fibers) < count) fibers.push_back(make_fiber());
  for (int k = 0; k < count; ++k) {
    fibers[k]->index = k;
    fibers[k]->is_done = false;
  }
#ifdef EMULATION_TSAN
  host.tsan = __tsan_get_current_fiber();
#endif
  release(&launch.edges[0]);
}

bool advance() {
  for (int round = 0; round < 256 && launch.running > 0; ++round) {
    if (launch.is_shuffled) std::ranges::shuffle(launch.order, launch.generator);
    bool has_run = false;
    for (const int warp : launch.order) has_run |= run_warp(warp);
    if (!has_run) fail("a deadlock: some threads wait for others that will not come");
  }
  current = nullptr;
  if (launch.running > 0) return false;
  acquire(&launch.edges[1]);
  return true;
}

void copy_unchecked(void* to, const void* from, std::size_t bytes) {
  copy_unseen(static_cast<char*>(to), static_cast<const char*>(from), bytes);
}

}  // namespace emulation
