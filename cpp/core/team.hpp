// The threads of one call.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/types.hpp"
#include "core/watch.hpp"

namespace kantor {

// The cores that this process may use, or fewer if OMP_NUM_THREADS says so.
int available_threads();

// The calling thread and its helpers, which start when first needed and end with the team.
// Nothing outlives a call, so calls are safe from several threads and after `fork`.
class Team {
 public:
  using Task = std::function<void(Size task, int worker)>;

  // Zero threads stands for `available_threads()`.
  Team(int threads, Watch& watch) : threads_(threads), watch_(watch) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  Watch& watch() const { return watch_; }

  // How many workers are worth waking for `work`, counted in matrix entries read.
  int workers_for(double work);

  // Runs tasks 0 to `count - 1` on workers 0 to `workers - 1`; each worker meets its tasks in
  // increasing order. The first exception stops the rest and is rethrown here.
  void run(Size count, int workers, const Task& task);

 private:
  void serve(int worker);
  void take_tasks(int worker);
  void record_failure();
  void wait_for_helpers();

  int threads_;
  Watch& watch_;
  std::vector<std::thread> helpers_;

  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable helper_left_;
  const Task* task_ = nullptr;
  Size count_ = 0;
  int workers_ = 0;  // zero once the job admits no further helper
  bool closing_ = false;
  std::exception_ptr failure_;
  std::atomic<std::uint64_t> job_ = 0;
  std::atomic<int> busy_helpers_ = 0;
  std::atomic<Size> next_task_ = 0;
};

}  // namespace kantor
