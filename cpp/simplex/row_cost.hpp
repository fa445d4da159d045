// Costs that are searched by reading every entry.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "simplex/cost.hpp"

namespace kantor::simplex {

// A cost that can hand over whole rows as contiguous doubles, from memory or by computing them.
class RowCost : public Cost {
 public:
  using Cost::Cost;

  // The most rows that one call of `load` asks for.
  static constexpr Index kPanelRows = 8;

  // Points `out[k]` at row `rows[k]`, in place or in `buffer`, which it may resize.
  virtual void load(std::span<const Index> rows, std::vector<double>& buffer,
                    const double** out) const = 0;

  // The time to load a row, in entries read from memory.
  virtual double work_per_row() const { return cols(); }

  std::vector<double> entries() const override;
  void search(const Search& request, Team& team, std::vector<Arc>& found) const override;
  std::vector<double> c_transform(std::span<const double> g, Team& team) const override;
};

// Loads one panel of rows after another, for one worker.
class RowReader {
 public:
  explicit RowReader(const RowCost& cost) : cost_(cost) {}

  // The entries stay valid until the next call.
  std::span<const double* const> read(std::span<const Index> rows) {
    cost_.load(rows, buffer_, entries_.data());
    return std::span(entries_).first(rows.size());
  }

  // Calls `visit(row, entries, upcoming)` on a range of rows; `upcoming` is worth prefetching.
  template <class Visit>
  void for_each(Index first, Index last, Visit visit) {
    std::array<Index, RowCost::kPanelRows> rows{};
    for (; first < last; first += RowCost::kPanelRows) {
      const Index count = std::min(RowCost::kPanelRows, last - first);
      std::iota(rows.begin(), rows.end(), first);
      read(std::span(rows).first(count));
      for (Index k = 0; k < count; ++k) {
        visit(rows[k], entries_[k], entries_[std::min(k + 1, count - 1)]);
      }
    }
  }

 private:
  const RowCost& cost_;
  std::vector<double> buffer_;
  std::array<const double*, RowCost::kPanelRows> entries_{};
};

// The rows of a matrix, cut into tasks that are worth handing out.
class RowBands {
 public:
  RowBands(Index rows, double work_per_row, Team& team)
      : rows_(rows),
        band_(RowCost::kPanelRows * (1 + static_cast<Index>(4096 / (work_per_row + kRowOverhead)))),
        workers_(team.workers_for(rows * (work_per_row + kRowOverhead))) {}

  int workers() const { return workers_; }
  Size count() const { return (rows_ - 1) / band_ + 1; }

  // Calls `task(band, first_row, last_row, worker)` on every band.
  template <class Task>
  void run(Team& team, Task task) const {
    team.run(count(), workers_, [&](Size band, int worker) {
      const auto first = static_cast<Index>(band * band_);
      task(band, first, first + std::min(band_, rows_ - first), worker);
    });
  }

 private:
  static constexpr double kRowOverhead = 128;

  Index rows_;
  Index band_;
  int workers_;
};

}  // namespace kantor::simplex
