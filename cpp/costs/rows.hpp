// Costs that are read a few rows at a time, from memory or by computing them.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/team.hpp"
#include "core/types.hpp"

namespace kantor::costs {

// The most rows that one call of `load` asks for.
inline constexpr Index kPanelRows = 8;

class Rows {
 public:
  Rows(Index rows, Index cols) : rows_(rows), cols_(cols) {}
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  virtual ~Rows() = default;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  // Equal, to the bit, to what `load` gives.
  virtual double at(Index row, Index col) const = 0;

  // Points `out[k]` at row `rows[k]` as contiguous doubles, in place or in `buffer`, which it may
  // resize.
  virtual void load(std::span<const Index> rows, Aligned<double>& buffer,
                    const double** out) const = 0;

  virtual bool is_stored() const { return true; }

  // The time to load a row, in entries read from memory.
  virtual double work_per_row() const { return cols(); }

 private:
  Index rows_;
  Index cols_;
};

enum class Precision : std::uint8_t { single, twofold };

// A cost as the caller posed it.
class RowsSource {
 public:
  virtual ~RowsSource() = default;

  // The chosen rows and columns, in increasing order; if `transposed`, the columns become the rows.
  virtual std::unique_ptr<Rows> select(std::span<const Index> rows, std::span<const Index> cols,
                                       bool transposed) const = 0;

  // The precision in which the cost is a product of centred points, if it is one.
  virtual std::optional<Precision> product_precision() const { return std::nullopt; }

  // About the most by which an entry is off however small it is.
  virtual double absolute_error() const { return 0; }
};

// Loads one panel of rows after another, for one worker.
class RowReader {
 public:
  explicit RowReader(const Rows& cost) : cost_(cost) {}

  // The entries stay valid until the next call.
  std::span<const double* const> read(std::span<const Index> rows) {
    cost_.load(rows, buffer_, entries_.data());
    return std::span(entries_).first(rows.size());
  }

  // Calls `visit(row, entries, upcoming)` on a range of rows; `upcoming` is worth prefetching.
  template <class Visit>
  void for_each(Index first, Index last, Visit visit) {
    std::array<Index, kPanelRows> rows{};
    for (; first < last; first += kPanelRows) {
      const Index count = std::min(kPanelRows, last - first);
      std::iota(rows.begin(), rows.end(), first);
      read(std::span(rows).first(count));
      for (Index k = 0; k < count; ++k) {
        visit(rows[k], entries_[k], entries_[std::min(k + 1, count - 1)]);
      }
    }
  }

 private:
  const Rows& cost_;
  Aligned<double> buffer_;
  std::array<const double*, kPanelRows> entries_{};
};

// The rows of a matrix, cut into tasks that are worth handing out.
class RowBands {
 public:
  // A band has a multiple of `height` rows.
  RowBands(Index rows, double work_per_row, Team& team, Index height = kPanelRows)
      : rows_(rows),
        band_(height * (1 + static_cast<Index>(4096 / (work_per_row + kRowOverhead)))),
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

}  // namespace kantor::costs
