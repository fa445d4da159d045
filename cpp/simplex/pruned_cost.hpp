// Costs that are searched a row at a time, without visiting every pair.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "simplex/cost.hpp"

namespace kantor::simplex {

// Completes a `Base` cost from a search by rows alone, which can also be made on the transpose.
template <class Base>
class Pruned : public Base {
 public:
  using Base::Base;

  Searching searching() const override { return Searching::pruned; }

  // Columns take part only in a first shortlist; the certificate rests on the rows.
  void search(const Search& request, Team& team, std::vector<Arc>& found) const final {
    const Size first = std::ssize(found);
    search_rows(request, false, team, found);
    if (!request.bound.empty()) return;

    std::vector<double> f = row_minima(this->rows(), std::span(found).subspan(first), request.g);
    replace_unusable(f);
    const Size second = std::ssize(found);
    search_rows({f, {}, request.per_col, 1, {}}, true, team, found);
    for (Arc& arc : std::span(found).subspan(second)) std::swap(arc.row, arc.col);
  }

  std::vector<double> c_transform(std::span<const double> g, Team& team) const final {
    std::vector<Arc> best;
    search_rows({g, {}, 1, 1, {}}, false, team, best);
    return row_minima(this->rows(), best, g);
  }

 private:
  virtual void search_rows(const Search& request, bool transposed, Team& team,
                           std::vector<Arc>& found) const = 0;
};

}  // namespace kantor::simplex
