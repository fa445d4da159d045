// Whole entropic solves in one launch.
#include <algorithm>
#include <chrono>
#include <thread>

#include "engine.cuh"
#include "sinkhorn/adjoint.hpp"
#include "sinkhorn/iteration.hpp"

namespace kantor::cuda {
namespace {

// Copies one side's weights and returns their total, which is NaN if one of them is invalid.
KANTOR_OUTLINED double read_side(GpuEngine& engine, const double* given, Index size,
                                 double* weights) {
  const auto total = engine.sums<1>(size, [&](Index k, double* terms) {
    weights[k] = given != nullptr ? given[k] : 1.0 / size;
    terms[0] += weights[k] >= 0 ? weights[k] : std::numeric_limits<double>::quiet_NaN();
  });
  return given != nullptr ? total[0] : 1;
}

KANTOR_OUTLINED Status solve_one(const SolveJob& job, Size problem, GpuEngine& engine) {
  const Index rows = engine.rows();
  const Index cols = engine.cols();
  const double total_a = read_side(engine, job.a[problem], rows, engine.a);
  const double total_b = read_side(engine, job.b[problem], cols, engine.b);
  const Totals totals = reconcile(total_a, total_b, job.weights);
  if (totals.status != Status::ok) return totals.status;

  const sinkhorn::Marginals marginals(engine.a, engine.b, totals, job.settings.tolerance);
  engine.each(rows, [&](Index i) { engine.a[i] = engine.a[i] / totals.a * marginals.total_a; });
  engine.each(cols, [&](Index j) { engine.b[j] = engine.b[j] / total_b * marginals.total_b; });

  double* const scalars = job.scalars[problem];
  const auto of_rows = [&](Size k) { return job.per_row[problem] + k * rows; };
  const auto of_cols = [&](Size k) { return job.per_col[problem] + k * cols; };
  if (job.is_adjoint) {
    return sinkhorn::differentiate(engine, marginals, job.settings, job.start[problem],
                                   {of_rows(0), of_cols(0), of_rows(1), of_cols(1)});
  }
  std::int64_t iterations = 0;
  const Status status =
      sinkhorn::Iteration<GpuEngine>(engine, marginals, job.settings)
          .run(job.start[problem], {scalars + kCost, scalars + kObjective, scalars + kError,
                                    &iterations, of_rows(0), of_cols(0), of_rows(1), of_cols(1),
                                    of_rows(2), of_cols(2), of_rows(3), of_cols(3)});
  engine.each(1, [&](Index) { scalars[kIterations] = static_cast<double>(iterations); });
  return status;
}

KANTOR_KERNEL void solve_kernel(SolveJob job) {
  const bool is_grid = job.layout.is_cooperative;
  const Size index = is_grid ? 0 : block_index();
  double* const workspace = job.workspace + index * job.layout.doubles_per_group;
  Group group(is_grid, workspace);
  for (Size problem = index; problem < job.count; problem += is_grid ? 1 : block_count()) {
    GpuEngine engine(group, job.cost.of(problem), job.settings.tolerance,
                     workspace + (is_grid ? reduction_doubles(block_count()) : 0), job.control);
    const Status status = solve_one(job, problem, engine);
    const double is_stopped = group.maximum(1, [&](Index) {
      job.scalars[problem][kStatus] = static_cast<double>(status);
      job.scalars[problem][kIsPrecise] = engine.is_precise() ? 1 : 0;
      add_atomically(&job.control->problems, 1);
      return static_cast<double>(peek(&job.control->stop));
    });
    if (is_stopped > 0) return;
  }
}

// Waits actively at first, since most solves are short, and later lets the watch look in.
void wait_for(Queue& queue, Control* control, Watch& watch) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  auto next_look = start + 100ms;
  Control seen{};
  while (!queue.is_idle()) {
    const auto now = std::chrono::steady_clock::now();
    if (now > start + 20ms) std::this_thread::sleep_for(100us);
    if (now < next_look) continue;
    next_look = now + 100ms;
    const Control before = seen;
    queue.copy_meanwhile(&seen, control, sizeof seen);
    watch.count_problems(seen.problems - before.problems);
    watch.count_steps(seen.steps - before.steps);
    try {
      watch.poll();
    } catch (...) {
      // The kernel must have let go of its memory before the caller frees it.
      const std::int64_t stop = 1;
      queue.copy_meanwhile(&control->stop, &stop, sizeof stop);
      queue.wait();
      throw;
    }
  }
}

}  // namespace

int device_count() { return count_devices(); }

std::vector<int> architectures() { return compiled_architectures(); }

// A barrier across the grid costs as much as a block takes for a small problem, and a large batch
// fills the GPU anyway.
Layout layout_for(const Cost& cost, Size count, const Place& place) {
  const Queue queue(place);
  const int most = Queue::most_threads();
  const Size tiles = Size{tiles_in(cost.rows)} * tiles_in(cost.cols);
  const Size tiles_of_work = tiles * (1 + cost.dims / 8);
  const int resident = queue.resident_blocks(solve_kernel, most, kSharedBytes);

  const Size shared_blocks = std::clamp<Size>(tiles / (most / kWarp), 1, resident);

  // Cooperating blocks take the problems in turn, so they must outnumber them to gain.
  Layout layout;
  layout.is_cooperative = tiles_of_work > most / 2 && 2 * count <= shared_blocks;
  if (layout.is_cooperative) {
    layout.threads = most;
    layout.blocks = static_cast<int>(shared_blocks);
  } else {
    layout.threads = static_cast<int>(std::clamp<Size>(tiles / 2 * kWarp, kWarp, most));
    layout.blocks = static_cast<int>(
        std::min<Size>(count, queue.resident_blocks(solve_kernel, layout.threads, kSharedBytes)));
  }
  const int group_blocks = layout.is_cooperative ? layout.blocks : 1;
  layout.doubles_per_group = reduction_doubles(group_blocks) +
                             GpuEngine::workspace_doubles(
                                 cost.rows, cost.cols, Size{group_blocks} * layout.threads / kWarp);
  return layout;
}

void solve(const SolveJob& job, const Place& place, Watch& watch) {
  if (job.count == 0) return;
  Queue queue(place);
  queue.launch(solve_kernel, job, job.layout.blocks, job.layout.threads, kSharedBytes,
               job.layout.is_cooperative);
  wait_for(queue, job.control, watch);
}

}  // namespace kantor::cuda
