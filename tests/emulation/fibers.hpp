// Runs each thread of a grid as a fiber of the calling thread.
//
// A fiber runs until it must wait at a barrier or for the rest of its warp. KANTOR_EMULATED_ORDER
// picks who runs next: 0 the lowest thread, 1 the highest, and above that a seeded shuffle. Under
// TSan only barriers order the fibers, so a missing one is reported as a race.
#pragma once

#include <cstddef>
#include <functional>

namespace emulation {

int thread_index();
int block_size();
int block_index();
int block_count();

// Starts as NaN.
double* shared_memory();

void sync_block();
void sync_grid();

// Gathers `count` values, at most six, from every lane of the warp. It orders no memory.
void exchange(const double* mine, int count, double* all);

[[noreturn]] void fail(const char* fault);

int setting(const char* variable, int fallback);

void start(std::function<void()> body, int blocks, int threads, int shared_bytes,
           bool is_cooperative);

// Runs the launch for a while, and returns whether it has finished.
bool advance();

// A copy that is meant to race with the kernel.
void copy_unchecked(void* to, const void* from, std::size_t bytes);

}  // namespace emulation
