// What every solver call shares: its options, the GIL, Ctrl-C and the loop over a batch.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "bindings/arrays.hpp"
#include "bindings/common.hpp"
#include "core/team.hpp"
#include "core/weights.hpp"

namespace kantor::bindings {

// The arguments that do not depend on the kind of cost.
struct Call {
  Shape batch;
  std::optional<Array<double>> a;
  std::optional<Array<double>> b;
  WeightOptions weights;
  int threads = 0;  // zero: as many as the process may use
  py::object report;
};

// The status of the first problem that failed, and its place in the batch.
struct Failure {
  Status status = Status::ok;
  Size problem = 0;

  // What goes back to Python: the status, the problem and then the results.
  template <class... Outputs>
  py::tuple with(const Outputs&... outputs) const {
    return py::make_tuple(static_cast<int>(status), problem, outputs.array()...);
  }
};

class BatchWeights {
 public:
  BatchWeights(const Call& call, Index rows, Index cols)
      : a_(call.a, call.batch),
        b_(call.b, call.batch),
        rows_(rows),
        cols_(cols),
        options_(call.weights) {}

  Weights operator[](Size problem) const {
    VectorView<double> a = a_[problem];
    VectorView<double> b = b_[problem];
    a.size = rows_;
    b.size = cols_;
    return read_weights(a, b, options_);
  }

 private:
  Batched<double, 1> a_;
  Batched<double, 1> b_;
  Index rows_;
  Index cols_;
  WeightOptions options_;
};

// Runs `work(team)` without the GIL, taking it back now and then for signals and the progress bar.
template <class Work>
auto without_gil(const Call& call, Work work) {
  Watch watch = watch_signals(call.report);
  const py::gil_scoped_release released;
  Team team(call.threads, watch);
  return work(team);
}

// Calls `solve(problem, team)`, which returns a status, on every problem up to the first failure.
// Threads take whole problems when there are enough, and otherwise share each one.
template <class Solve>
Failure for_each_problem(Size count, double work_each, Team& team, Solve solve) {
  const int workers = team.workers_for(static_cast<double>(count) * work_each);
  const bool shares_problems = count < workers && team.workers_for(work_each) > 2 * count;
  const bool is_serial = count == 1 || shares_problems;

  std::mutex mutex;
  Failure failure;
  std::atomic<Size> limit = count;
  team.run(count, is_serial ? 1 : workers, [&](Size problem, int) {
    if (problem >= limit) return;
    Team alone(1, team.watch());
    const Status status = solve(problem, is_serial ? team : alone);
    team.watch().count_problems(1);
    if (status == Status::ok) return;
    const std::scoped_lock lock(mutex);
    if (problem < limit) failure = {status, limit = problem};
  });
  return failure;
}

void bind_exact(py::module_& module);
void bind_entropic(py::module_& module);
void bind_mixtures(py::module_& module);
void bind_pairwise(py::module_& module);
void bind_metric(py::module_& module);

void bind_geometry(py::module_& module);
void bind_graphs(py::module_& module);
void bind_robust(py::module_& module);

void bind_labels(py::module_& module);
}  // namespace kantor::bindings
