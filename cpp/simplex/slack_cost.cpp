#include "simplex/slack_cost.hpp"

#include <algorithm>
#include <utility>

namespace kantor::simplex {
namespace {

CostBounds bounds_with_slack(CostBounds bounds, bool has_corner) {
  bounds.lowest = std::min(bounds.lowest, 0.0);
  bounds.highest = std::max(bounds.highest, 0.0);
  bounds.has_forbidden |= has_corner;
  return bounds;
}

Groups with_singleton(Groups groups, double mass) {
  groups.members.push_back(static_cast<Index>(groups.members.size()));
  groups.begin.push_back(static_cast<Index>(groups.members.size()));
  groups.mass.push_back(mass);
  groups.share.push_back(1);
  return groups;
}

struct SlackCoarsening : Coarsening {
  std::vector<double> prolong(std::span<const double> f, Team& team) const override {
    const auto real_f = f.first(inner->rows.count());
    std::vector<double> g = inner->prolong(real_f, team);
    if (f.size() > real_f.size()) {
      for (double& potential : g) potential = std::min(potential, -f.back());
    }
    if (cols.count() > inner->cols.count()) g.push_back(-std::ranges::max(real_f));
    return g;
  }

  std::unique_ptr<Coarsening> inner;
};

class SlackCost : public Cost {
 public:
  SlackCost(std::unique_ptr<Cost> inner, bool slack_row, bool slack_col)
      : Cost(inner->rows() + Index{slack_row}, inner->cols() + Index{slack_col},
             bounds_with_slack(inner->bounds(), slack_row && slack_col)),
        inner_(std::move(inner)),
        slack_row_(slack_row),
        slack_col_(slack_col) {}

  double at(Index row, Index col) const override {
    const bool real_row = row < inner_->rows();
    const bool real_col = col < inner_->cols();
    if (real_row && real_col) return inner_->at(row, col);
    return real_row || real_col ? 0 : kInfinity;
  }

  Searching searching() const override { return inner_->searching(); }

  // Slack arcs are few, so all that qualify are reported.
  void search(const Search& request, Team& team, std::vector<Arc>& found) const override {
    inner_->search(request, team, found);
    const auto offer = [&](Index row, Index col) {
      if (request.bound.empty() || -request.g[col] < request.bound[row])
        found.push_back({row, col, 0});
    };
    for (Index row = 0; slack_col_ && row < inner_->rows(); ++row) offer(row, inner_->cols());
    for (Index col = 0; slack_row_ && col < inner_->cols(); ++col) offer(inner_->rows(), col);
  }

  std::vector<double> c_transform(std::span<const double> g, Team& team) const override {
    const auto real_g = g.first(inner_->cols());
    std::vector<double> f = inner_->c_transform(real_g, team);
    if (slack_col_) {
      for (double& potential : f) potential = std::min(potential, -g.back());
    }
    if (slack_row_) f.push_back(-std::ranges::max(real_g));
    return f;
  }

  std::unique_ptr<Coarsening> coarsen(std::span<const double> a, std::span<const double> b,
                                      Team& team) const override {
    auto coarse = std::make_unique<SlackCoarsening>();
    coarse->inner = inner_->coarsen(a.first(inner_->rows()), b.first(inner_->cols()), team);
    if (!coarse->inner) return nullptr;
    Coarsening& inner = *coarse->inner;
    coarse->cost = with_slack(std::move(inner.cost), slack_row_, slack_col_);
    coarse->rows = slack_row_ ? with_singleton(inner.rows, a.back()) : inner.rows;
    coarse->cols = slack_col_ ? with_singleton(inner.cols, b.back()) : inner.cols;
    return coarse;
  }

 private:
  std::unique_ptr<Cost> inner_;
  bool slack_row_;
  bool slack_col_;
};

}  // namespace

std::unique_ptr<Cost> with_slack(std::unique_ptr<Cost> cost, bool slack_row, bool slack_col) {
  if (!slack_row && !slack_col) return cost;
  return std::make_unique<SlackCost>(std::move(cost), slack_row, slack_col);
}

}  // namespace kantor::simplex
