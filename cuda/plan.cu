// Uses of an entropic plan, tile by tile: storing it, applying it, and the gradients in points.
#include <algorithm>

#include "moments.cuh"

namespace kantor::cuda {
namespace {

using Use = PlanJob::Use;

// The tiles of W along one strip of one problem. Entries past the edge are zero.
template <class Tiles>
class WeightTiles {
 public:
  using Real = typename Tiles::Real;

  KANTOR_DEVICE WeightTiles(const PlanJob& job, Size problem, const Cost& cost, Index first_row)
      : tiles_(cost, first_row),
        h_(job.h[problem]),
        t_(job.t[problem]),
        cols_(cost.cols),
        per_cost_(static_cast<Real>(cost.scale / job.epsilon)),
        decay_(static_cast<Real>(kLog2e * cost.scale / job.epsilon)),
        beta_(job.beta.data != nullptr ? static_cast<Real>(*job.beta[problem]) : 0),
        power_(static_cast<Real>(job.power)) {
    const double alpha = job.alpha.data != nullptr ? *job.alpha[problem] : 1;
    KANTOR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Index row = first_row + row_in_tile(r);
      k_[r] = static_cast<Real>(row < cost.rows ? kLog2e * job.k[problem][row] : -kInfinity);
      constants_[r] = static_cast<Real>(
          alpha + (beta_ != 0 && row < cost.rows ? beta_ * job.s[problem][row] : 0));
    }
  }

  KANTOR_DEVICE void fill(Index first_col, Tile<Real>& tile) const {
    tiles_.fill(first_col, tile);
    KANTOR_UNROLL
    for (int c = 0; c < kCols; ++c) {
      const Index col = first_col + col_in_tile(c);
      const auto h = static_cast<Real>(col < cols_ ? kLog2e * read_only(h_ + col) : -kInfinity);
      const auto t = static_cast<Real>(col < cols_ && beta_ != 0 ? read_only(t_ + col) : 0);
      KANTOR_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Real cost = tile[r][c];
        const Real mass = exp2_of(std::fma(-decay_, cost, h) + k_[r]);
        Real weight = mass * std::fma(beta_, std::fma(-per_cost_, cost, t), constants_[r]);
        // Coincident points have no direction between them; zero is a subgradient.
        if (power_ != 0)
          weight = cost > std::numeric_limits<Real>::min() ? weight * raise(cost, power_) : 0;
        tile[r][c] = mass > 0 ? weight : 0;
      }
    }
  }

 private:
  Tiles tiles_;
  const double* h_;
  const double* t_;
  Index cols_;
  Real per_cost_;
  Real decay_;
  Real beta_;
  Real power_;
  Real k_[kRows];
  Real constants_[kRows];
};

KANTOR_DEVICE Size first_task() {
  return (Size{block_index()} * block_size() + thread_index()) / kWarp;
}
KANTOR_DEVICE Size task_stride() { return Size{block_count()} * block_size() / kWarp; }

template <class Tiles, class Real>
KANTOR_OUTLINED void store_tile(const PlanJob& job, Size problem, Index first_row, Index first_col,
                                bool adds, Real* out) {
  const Cost cost = job.cost.of(problem);
  Tile<Real> tile;
  WeightTiles<Tiles>(job, problem, cost, first_row).fill(first_col, tile);
  KANTOR_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Index row = first_row + row_in_tile(r);
    if (row >= cost.rows) break;
    Real* const entries = out + Size{row} * cost.cols + first_col + col_in_tile(0);
    KANTOR_UNROLL
    for (int c = 0; c < kCols; ++c) {
      Real* const entry = entries + col_offset(c);
      if (first_col + col_in_tile(c) < cost.cols) *entry = adds ? *entry + tile[r][c] : tile[r][c];
    }
  }
}

// A warp owns a tile of the output. In a sum it goes through the problems in order.
template <class Tiles>
KANTOR_KERNEL void store_kernel(PlanJob job) {
  using Real = typename Tiles::Real;
  const Index rows = job.cost.rows;
  const Index cols = job.cost.cols;
  const Size tiles = Size{tiles_in(rows)} * tiles_in(cols);
  const Size terms = job.use == Use::store_sum ? job.count : 1;
  for (Size task = first_task(); task < tiles * job.count / terms; task += task_stride()) {
    const auto first_row = static_cast<Index>(task % tiles / tiles_in(cols) * kTile);
    const auto first_col = static_cast<Index>(task % tiles_in(cols) * kTile);
    Real* const out = static_cast<Real*>(job.out) + task / tiles * rows * cols;
    KANTOR_NO_UNROLL
    for (Size term = 0; term < terms; ++term) {
      store_tile<Tiles>(job, task / tiles + term, first_row, first_col, term > 0, out);
    }
  }
}

// Sums over the quad, leaving row `lane % 4` with each lane.
template <class Real>
KANTOR_DEVICE Real scatter_sums(const Real (&sums)[kRows]) {
  const bool is_odd = lane() % 2 == 1;
  const bool is_upper = lane() % 4 >= 2;
  const Real low = (is_odd ? sums[1] : sums[0]) + shuffle_xor(is_odd ? sums[0] : sums[1], 1);
  const Real high = (is_odd ? sums[3] : sums[2]) + shuffle_xor(is_odd ? sums[2] : sums[3], 1);
  return (is_upper ? high : low) + shuffle_xor(is_upper ? low : high, 2);
}

// A warp owns a strip of one split of the output.
template <class Tiles>
KANTOR_KERNEL void contract_kernel(PlanJob job) {
  using Real = typename Tiles::Real;
  const Index rows = job.cost.rows;
  const Index cols = job.cost.cols;
  const Index strips = tiles_in(rows);
  const bool is_product = job.use == Use::product;
  const Size pitch = is_product ? job.width : pitch_of<Real>(job.cost);
  for (Size task = first_task(); task < job.count * job.splits * strips; task += task_stride()) {
    const Size problem = task / strips / job.splits;
    const Size split = task / strips % job.splits;
    const auto first_row = static_cast<Index>(task % strips * kTile);
    const Cost cost = job.cost.of(problem);
    const WeightTiles<Tiles> weights(job, problem, cost, first_row);
    const Real* const x = points_of<Real>(cost.x);
    const Real* const y =
        is_product ? reinterpret_cast<const Real*>(job.v[problem]) : points_of<Real>(cost.y);
    const Index own_row = first_row + row_in_tile(lane() % 4);
    double* const out = static_cast<double*>(job.out) +
                        (task / strips * rows + at_most(own_row, rows - 1)) * job.width;

    const Index end = split_begin(split + 1, job.splits, cols);
    KANTOR_NO_UNROLL
    for (Index first = split_begin(split, job.splits, cols); first < end; first += kTile) {
      Tile<Real> tile;
      weights.fill(first, tile);
      KANTOR_NO_UNROLL
      for (Index dim = 0; dim < job.width; ++dim) {
        Real sums[kRows] = {};
        const auto add = [&](auto term) {
          for_each_entry([&](int r, int c) {
            const Real other =
                read_only(y + at_most(first + col_in_tile(c), cols - 1) * pitch + dim);
            sums[r] = std::fma(tile[r][c], term(r, other), sums[r]);
          });
        };
        const auto offset = [&](int r, Real other) {
          return read_only(x + at_most(first_row + row_in_tile(r), rows - 1) * pitch + dim) - other;
        };
        if (is_product) {
          add([](int, Real other) { return other; });
        } else if (job.use == Use::differences) {
          add(offset);
        } else {
          add([&](int r, Real other) {
            return offset(r, other) > 0 ? Real{1} : offset(r, other) < 0 ? Real{-1} : Real{0};
          });
        }
        const Real sum = scatter_sums(sums);
        if (own_row < rows) out[dim] += sum;
      }
    }
  }
}

}  // namespace

Index splits_for(const Cost& cost, Size count, const Place& place) {
  const int threads = Queue::most_threads();
  const Size blocks = Queue(place).resident_blocks(contract_kernel<LowDimensionTiles>, threads, 0);
  return splits_to_fill(std::max<Size>(count, 1) * tiles_in(cost.rows), cost.cols,
                        blocks * threads / kWarp / 4 + 1);
}

void use_plan(const PlanJob& job, const Place& place) {
  if (job.count == 0) return;
  const Queue queue(place);
  const bool stores = job.use == Use::store || job.use == Use::store_sum;
  const Size tasks =
      job.count * tiles_in(job.cost.rows) * (stores ? tiles_in(job.cost.cols) : job.splits);
  const int threads = Queue::most_threads();
  with_source(job.cost, job.is_precise, [&]<class Tiles>(Source<Tiles>) {
    const auto kernel = stores ? store_kernel<Tiles> : contract_kernel<Tiles>;
    const Size blocks = std::min<Size>((tasks * kWarp - 1) / threads + 1,
                                       queue.resident_blocks(kernel, threads, 0));
    queue.launch(kernel, job, static_cast<int>(blocks), threads, 0, false);
  });
}

}  // namespace kantor::cuda
