#include "core/team.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <utility>

#ifdef __linux__
#include <sched.h>
#endif

namespace kantor {
namespace {

// The entries read that repay starting the first helper, and waking each.
constexpr double kWorkToStart = 9e5;
constexpr double kWorkPerWorker = 2e5;

// Waits actively for about the time that going to sleep and waking would take.
template <class Condition>
void spin_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

}  // namespace

int available_threads() {
  int cores = static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
  const char* variable = std::getenv("OMP_NUM_THREADS");
  const long wanted = variable != nullptr ? std::strtol(variable, nullptr, 10) : 0;
  return wanted > 0 && wanted < cores ? static_cast<int>(wanted) : cores;
}

Team::~Team() {
  if (helpers_.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    ++job_;
  }
  job_posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

int Team::workers_for(double work) {
  if (work < (helpers_.empty() ? kWorkToStart : 2 * kWorkPerWorker)) return 1;
  if (threads_ == 0) threads_ = available_threads();
  return static_cast<int>(std::clamp(work / kWorkPerWorker, 1.0, static_cast<double>(threads_)));
}

void Team::run(Size count, int workers, const Task& task) {
  workers = static_cast<int>(std::min<Size>(workers, count));
  if (workers <= 1) {
    for (Size k = 0; k < count; ++k) {
      if (k > 0) watch_.poll();
      task(k, 0);
    }
    return;
  }

  try {
    while (std::ssize(helpers_) + 1 < workers) {
      helpers_.emplace_back(&Team::serve, this, static_cast<int>(helpers_.size()) + 1);
    }
  } catch (const std::system_error&) {
    // The system has no more threads to give. No result depends on their number.
    threads_ = static_cast<int>(helpers_.size()) + 1;
  }

  {
    const std::scoped_lock lock(mutex_);
    task_ = &task;
    count_ = count;
    workers_ = workers;
    next_task_ = 0;
    ++job_;
  }
  job_posted_.notify_all();
  take_tasks(0);
  wait_for_helpers();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Team::serve(int worker) {
  std::uint64_t seen = 0;
  while (true) {
    const auto posted = [&] { return job_ != seen; };
    spin_until(posted);
    std::unique_lock lock(mutex_);
    job_posted_.wait(lock, posted);
    seen = job_;
    if (closing_) return;
    if (worker >= workers_) continue;

    ++busy_helpers_;
    lock.unlock();
    take_tasks(worker);
    lock.lock();
    --busy_helpers_;
    helper_left_.notify_one();
  }
}

void Team::take_tasks(int worker) {
  try {
    for (Size k = next_task_++; k < count_; k = next_task_++) {
      watch_.poll();
      (*task_)(k, worker);
    }
  } catch (...) {
    record_failure();
  }
}

void Team::record_failure() {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::current_exception();
  watch_.abandon();
}

void Team::wait_for_helpers() {
  const auto all_left = [&] { return busy_helpers_ == 0; };
  spin_until(all_left);
  std::unique_lock lock(mutex_);
  workers_ = 0;
  while (!helper_left_.wait_for(lock, std::chrono::milliseconds(20), all_left)) {
    // Only the calling thread can notice Ctrl-C, so it keeps polling while it waits.
    lock.unlock();
    try {
      watch_.poll();
    } catch (...) {
      record_failure();
    }
    lock.lock();
  }
}

}  // namespace kantor
