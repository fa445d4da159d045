#include "simplex/row_cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/hash.hpp"
#include "simd/kernels.hpp"

namespace kantor::simplex {
namespace {

using costs::RowBands;
using costs::RowReader;
using costs::Rows;

constexpr double kLargest = std::numeric_limits<double>::max();

// One worker's share of a search.
class RowSearch {
 public:
  RowSearch(const Rows& cost, const Search& request)
      : cost_(cost),
        request_(request),
        selected_(cost.cols() + 1),
        column_least_(Size{cost.cols()} * request.per_col, kInfinity) {}

  void search_rows(Index first, Index last, std::vector<Arc>& found) {
    reader_.for_each(first, last, [&](Index row, const double* entries, const double* upcoming) {
      search_row(row, entries, upcoming, found);
    });
  }

  // The tags break ties, so the outcome does not depend on who searched which rows.
  void merge_columns(const RowSearch& other) {
    for (Size k = 0; k < std::ssize(column_least_); ++k) {
      column_least_[k] = std::min(column_least_[k], other.column_least_[k]);
    }
  }

  void append_best_of_columns(std::vector<Arc>& found) const {
    if (request_.exact_reduced_cost) return;
    const double limit = request_.bound.empty() ? simd::kTaggedLimit / 2 : 0;
    for (Size k = 0; k < std::ssize(column_least_); ++k) {
      if (!(column_least_[k] < limit)) continue;
      const auto row = simd::tag_of(column_least_[k]);
      const auto col = static_cast<Index>(k % cost_.cols());
      found.push_back({row, col, cost_.at(row, col)});
    }
  }

 private:
  struct Ranked {
    double value;
    Index col;
  };

  void search_row(Index row, const double* entries, const double* upcoming,
                  std::vector<Arc>& found) {
    const bool bounded = !request_.bound.empty();
    const double bound = bounded ? request_.bound[row] : kInfinity;
    const double* g = request_.g.data();
    const auto minima = kernels_.row_minima(entries, g, cost_.cols(), request_.per_row, bound);
    if (!(minima.least < bound)) return;

    const double below_bound = bounded ? std::nextafter(bound, -kInfinity) : kLargest;
    const double cutoff =
        request_.exact_reduced_cost ? below_bound : std::min(minima.cutoff, below_bound);
    const auto select = [&](Index first, Index last) {
      double* const columns = column_least_.data() + Size{row % request_.per_col} * cost_.cols();
      const Index count = kernels_.row_select(entries + first, g + first, last - first, cutoff,
                                              selected_.data(), bounded ? bound : minima.least, row,
                                              columns + first, upcoming + first);
      return std::span<const Index>(selected_.data(), count);
    };
    if (cutoff == minima.least && !request_.exact_reduced_cost) {
      keep_some_ties(row, entries, select, found);
      return;
    }

    const auto selected = select(0, cost_.cols());
    if (request_.exact_reduced_cost) {
      keep_exactly_best(row, entries, selected, found);
    } else if (std::ssize(selected) > request_.per_row + request_.per_row / 2) {
      keep_best(row, entries, selected, cutoff, found);
    } else {
      for (const Index col : selected) found.push_back({row, col, entries[col]});
    }
  }

  // The row's best entries all tie, so the first few from a random place will do.
  template <class Select>
  void keep_some_ties(Index row, const double* entries, Select select, std::vector<Arc>& found) {
    constexpr Index kWindow = 64;
    Index wanted = request_.per_row;
    Index first = pick(row, 0, cost_.cols());
    for (Index left = cost_.cols(); left > 0 && wanted > 0;) {
      const Index width = std::min({kWindow, left, cost_.cols() - first});
      for (const Index offset : select(first, first + width)) {
        if (wanted-- > 0) found.push_back({row, first + offset, entries[first + offset]});
      }
      left -= width;
      first = (first + width) % cost_.cols();
    }
  }

  // Many entries tie at the cutoff, or the good ones share a few lanes.
  void keep_best(Index row, const double* entries, std::span<const Index> selected, double cutoff,
                 std::vector<Arc>& found) {
    ranked_.clear();
    Index ties = 0;
    for (const Index col : selected) {
      const double value = entries[col] - request_.g[col];
      if (value < cutoff) {
        ranked_.push_back({value, col});
      } else {
        selected_[ties++] = col;
      }
    }
    // Rows draw different ties, or they would all crowd into the first few columns.
    for (Index draw = 0; ties > 0 && std::ssize(ranked_) < request_.per_row; ++draw) {
      Index& col = selected_[pick(row, draw, ties)];
      ranked_.push_back({cutoff, col});
      col = selected_[--ties];
    }
    append_ranked(row, entries, found);
  }

  void keep_exactly_best(Index row, const double* entries, std::span<const Index> selected,
                         std::vector<Arc>& found) {
    ranked_.clear();
    for (const Index col : selected) {
      const double value = request_.exact_reduced_cost({row, col, entries[col]});
      if (value < 0) ranked_.push_back({value, col});
    }
    append_ranked(row, entries, found);
  }

  void append_ranked(Index row, const double* entries, std::vector<Arc>& found) {
    if (std::ssize(ranked_) > request_.per_row) {
      std::ranges::nth_element(ranked_, ranked_.begin() + request_.per_row, {}, &Ranked::value);
      ranked_.resize(request_.per_row);
    }
    for (const Ranked& item : ranked_) found.push_back({row, item.col, entries[item.col]});
  }

  const Rows& cost_;
  const Search& request_;
  const simd::Kernels& kernels_ = simd::kernels();
  RowReader reader_{cost_};
  std::vector<Index> selected_;
  std::vector<Ranked> ranked_;

  // The best arc of each column within each residue class of rows.
  std::vector<double> column_least_;
};

// Whether, in a sample of rows, few arcs look as good under the bounds as the best truly is.
bool are_sharp(const Rows& cost, const Rows& bounds, std::span<const double> g) {
  constexpr Index kMostRivals = 32;
  const simd::Kernels& kernels = simd::kernels();
  std::array<Index, costs::kPanelRows> rows{};
  for (Index k = 0; k < std::ssize(rows); ++k) rows[k] = pick(0, k, cost.rows());
  RowReader exact_reader(cost);
  RowReader bound_reader(bounds);
  const auto exact = exact_reader.read(rows);
  const auto lower = bound_reader.read(rows);
  std::vector<Index> selected(cost.cols() + 1);
  Size rivals = 0;
  for (Size k = 0; k < std::ssize(rows); ++k) {
    const double least = kernels.row_minima(exact[k], g.data(), cost.cols(), 1, -kInfinity).least;
    rivals += kernels.select_below(lower[k], g.data(), cost.cols(), least, selected.data());
  }
  return rivals <= kMostRivals * std::ssize(rows);
}

}  // namespace

std::vector<double> RowCost::entries(std::span<const Index> rows) const {
  std::vector<double> all;
  all.reserve(rows.size() * cols());
  RowReader reader(source());
  while (!rows.empty()) {
    const std::size_t count = std::min<std::size_t>(rows.size(), costs::kPanelRows);
    for (const double* entries : reader.read(rows.first(count)))
      all.insert(all.end(), entries, entries + cols());
    rows = rows.subspan(count);
  }
  return all;
}

void scan_rows(const Rows& cost, const Search& request, Team& team, std::vector<Arc>& found) {
  const RowBands bands(cost.rows(), cost.work_per_row(), team);
  const int workers = bands.workers();
  std::vector<RowSearch> searches;
  searches.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) searches.emplace_back(cost, request);
  std::vector<std::vector<Arc>> parts(workers > 1 ? bands.count() : 0);
  bands.run(team, [&](Size band, Index first, Index last, int worker) {
    searches[worker].search_rows(first, last, workers > 1 ? parts[band] : found);
  });

  for (const std::vector<Arc>& part : parts) found.insert(found.end(), part.begin(), part.end());
  for (int worker = 1; worker < workers; ++worker) searches[0].merge_columns(searches[worker]);
  searches[0].append_best_of_columns(found);
}

void scan_bounded_rows(const Rows& cost, const Rows& bounds, const Search& request, Team& team,
                       std::vector<Arc>& found) {
  if (!are_sharp(cost, bounds, request.g)) {
    scan_rows(cost, request, team, found);
    return;
  }
  Search filtered = request;
  if (!request.bound.empty()) {
    filtered.exact_reduced_cost = [&](Arc arc) {
      arc.cost = cost.at(arc.row, arc.col);
      if (request.exact_reduced_cost) return request.exact_reduced_cost(arc);
      return arc.cost - request.g[arc.col] - request.bound[arc.row];
    };
  }
  const Size first = std::ssize(found);
  scan_rows(bounds, filtered, team, found);
  const std::span arcs = std::span(found).subspan(first);
  if (arcs.empty()) return;
  const double work = 64 * cost.work_per_row() / cost.cols();
  RowBands(static_cast<Index>(arcs.size()), work, team)
      .run(team, [&](Size, Index from, Index to, int) {
        for (Arc& arc : arcs.subspan(from, to - from)) arc.cost = cost.at(arc.row, arc.col);
      });
}

std::vector<double> RowCost::c_transform(std::span<const double> g, Team& team) const {
  const RowBands bands(rows(), source().work_per_row(), team);
  std::vector<RowReader> readers(bands.workers(), RowReader(source()));
  std::vector<double> f(rows());
  bands.run(team, [&](Size, Index first, Index last, int worker) {
    readers[worker].for_each(first, last, [&](Index row, const double* entries, const double*) {
      f[row] = simd::kernels().row_minima(entries, g.data(), cols(), 1, -kInfinity).least;
    });
  });
  return f;
}

}  // namespace kantor::simplex
