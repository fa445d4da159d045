// Interruption and progress.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <utility>

namespace kantor {

// Unwinds the other threads of a call once one of them has failed.
struct Abandoned : std::exception {};

// Lets the caller see and stop a long computation.
//
// Every thread of a call polls the same watch. Ten times a second a poll on the calling thread
// runs `report`, which ends the call by throwing.
class Watch {
 public:
  using Report = std::function<void(std::int64_t problems, std::int64_t steps)>;

  explicit Watch(Report report = {}) : report_(std::move(report)) {}

  void poll() {
    if (abandoned_.load(std::memory_order_relaxed)) throw Abandoned();
    if (!report_ || std::this_thread::get_id() != caller_ || Clock::now() < next_report_) return;
    report_(problems_.load(std::memory_order_relaxed), steps_.load(std::memory_order_relaxed));
    next_report_ = Clock::now() + kInterval;
  }

  void count_problems(std::int64_t problems) {
    problems_.fetch_add(problems, std::memory_order_relaxed);
  }
  void count_steps(std::int64_t steps) { steps_.fetch_add(steps, std::memory_order_relaxed); }
  void abandon() { abandoned_.store(true, std::memory_order_relaxed); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  Report report_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_report_ = Clock::now() + kInterval;
  std::atomic<bool> abandoned_ = false;
  alignas(64) std::atomic<std::int64_t> problems_ = 0;
  std::atomic<std::int64_t> steps_ = 0;
};

}  // namespace kantor
