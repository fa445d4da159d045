// The loops over all pairs of two collections.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/team.hpp"
#include "pairwise/collection.hpp"
#include "sinkhorn/problem.hpp"

namespace kantor::pairwise {

// A C-ordered matrix to fill. If it is symmetric, `xs` and `ys` are the same, and each pair is
// measured once.
struct Matrix {
  const Collection& xs;
  const Collection& ys;
  bool is_symmetric;
  double* out;
};

// Distances, root taken; NaN where they are beyond the range of doubles.
void fill_exact(const Matrix& matrix, const Ground& ground, Team& team);

// Sinkhorn divergences; NaN where a solve did not converge.
void fill_entropic(const Matrix& matrix, const Ground& ground, const sinkhorn::Settings& settings,
                   Team& team);

// Each coordinate of the points is a line. Gives the p-norm of the distances on those lines.
void fill_sliced(const Matrix& matrix, const Ground& ground, Team& team);

// Calls `work(state, task)` on every task, with a state from `make()` that is one thread's own.
template <class Make, class Work>
void run_with_state(Size tasks, int workers, Team& team, Make make, Work work) {
  std::vector<std::unique_ptr<decltype(make())>> states(workers);
  team.run(tasks, workers, [&](Size task, int worker) {
    // `make_unique` would have to move the state, which may hold a team.
    if (!states[worker]) states[worker].reset(new decltype(make())(make()));
    work(*states[worker], task);
  });
}

// Counts finished pairs for the progress bar and heeds Ctrl-C, at far less than a clock per pair.
class Pace {
 public:
  explicit Pace(Watch& watch) : watch_(watch) {}
  Pace(const Pace&) = delete;
  Pace& operator=(const Pace&) = delete;
  ~Pace() { watch_.count_problems(pairs_); }

  void step(Size entries, Size pairs = 1) {
    pairs_ += pairs;
    entries_ += entries;
    if (entries_ < kEntriesBetweenPolls) return;
    watch_.count_problems(pairs_);
    pairs_ = entries_ = 0;
    watch_.poll();
  }

 private:
  static constexpr Size kEntriesBetweenPolls = 1 << 15;

  Watch& watch_;
  Size pairs_ = 0;
  Size entries_ = 0;
};

// Into how many runs to cut each of `rows` rows, so that all workers have tasks to the end.
inline Size runs_per_row(Size rows, Size cols, int workers, Size tasks_each) {
  const Size wanted = workers == 1 ? 1 : (tasks_each * workers - 1) / std::max<Size>(rows, 1) + 1;
  return std::max<Size>(std::min(wanted, cols), 1);
}

// Sets each entry to `measure(state, row, col)`. A thread takes a run of one row at a time.
template <class Make, class Measure>
void fill(const Matrix& matrix, double work_each, Team& team, Make make, Measure measure) {
  const Size rows = matrix.xs.size;
  const Size cols = matrix.ys.size;
  const int workers = team.workers_for(static_cast<double>(rows * cols) * work_each);
  const Size runs = runs_per_row(rows, cols, workers, 8);
  run_with_state(rows * runs, workers, team, make, [&](auto& state, Size task) {
    const auto row = static_cast<Index>(task / runs);
    const Size first = matrix.is_symmetric ? row + 1 : 0;
    const auto boundary = [&](Size run) {
      return static_cast<Index>(first + (cols - first) * run / runs);
    };
    team.watch().poll();
    Pace pace(team.watch());
    if (matrix.is_symmetric && task % runs == 0) matrix.out[row * cols + row] = 0;
    for (Index col = boundary(task % runs), end = boundary(task % runs + 1); col < end; ++col) {
      const double value = matrix.out[row * cols + col] = measure(state, row, col);
      if (matrix.is_symmetric) matrix.out[col * cols + row] = value;
      pace.step(Size{matrix.xs[row].size()} * matrix.ys[col].size());
    }
  });
}

// A rough cost of solving one pair, in matrix entries read.
inline double work_of_pair(const Collection& xs, const Collection& ys) {
  return 2000 + (50.0 + xs.points.cols) * xs.mean_size() * ys.mean_size();
}

}  // namespace kantor::pairwise
