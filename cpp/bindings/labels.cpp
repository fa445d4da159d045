// The loss over labels and its ground costs. Python has checked the shapes and the labels, and
// passes contiguous arrays of the right types, so results are written in place.
#include <tuple>

#include "bindings/call.hpp"
#include "labels/methods.hpp"
#include "labels/ordinal.hpp"
#include "labels/rows.hpp"
#include "labels/tree.hpp"

namespace kantor::bindings {
namespace {

// An array that is right as it stands. `py::array_t` would pass each through NumPy's conversion,
// which is most of the time of a small call.
template <class T>
class Dense : public py::array {
  using Checked = Contiguous<T>;

 public:
  PYBIND11_OBJECT(Dense, py::array, Checked::check_)

  explicit Dense(Size size) : py::array(Checked(size)) {}
  Dense() : py::array(py::handle(), borrowed_t{}) {}

  const T* data() const { return static_cast<const T*>(py::array::data()); }
  T* mutable_data() { return static_cast<T*>(py::array::mutable_data()); }
};

template <class T>
std::span<const T> span_of(const Dense<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
MatrixView<T> matrix_of(const Dense<T>& array) {
  const Size width = array.shape(1);
  return {array.data(), static_cast<Index>(array.shape(0)), static_cast<Index>(width), width};
}

// The fields of `labels::Examples`, from the logits on.
template <class Real>
using ExamplesArgument = std::tuple<Dense<Real>, int, Dense<std::int64_t>, Dense<std::int64_t>,
                                    Dense<double>, Dense<double>, Dense<Real>>;

// The fields of `labels::Tree`.
using TreeArgument = std::tuple<Dense<Index>, Dense<double>, Dense<Index>>;

labels::Tree tree_from(const TreeArgument& fields) {
  return std::apply([](const auto&... arrays) { return labels::Tree{span_of(arrays)...}; }, fields);
}

template <class Work>
auto with_team(int threads, Work work) {
  return without_gil(Call{{}, {}, {}, {}, threads, py::none()}, work);
}

template <class Real, class Method>
void solve(ExamplesArgument<Real>& argument, int threads, Method method) {
  auto& [logits, link, starts, targets, masses, losses, gradients] = argument;
  const labels::Examples<Real> examples{
      logits.shape(0),         matrix_of(logits).cols, logits.data(), static_cast<simd::Link>(link),
      starts.data(),           targets.data(),         masses.data(), losses.mutable_data(),
      gradients.mutable_data()};
  with_team(threads, [&](Team& team) { method(examples, team); });
}

// `logits` and `gradients` have three axes, with the labels on the second.
template <class Real>
double class_losses(const Dense<Real>& logits, const Dense<std::int64_t>& targets,
                    std::int64_t ignored, std::optional<Dense<double>> losses,
                    Dense<Real> gradients, const Dense<Real>& costs, double epsilon, bool is_mean,
                    int threads) {
  const labels::Classes<Real> classes{targets.size(),
                                      matrix_of(logits).cols,
                                      logits.shape(2),
                                      logits.data(),
                                      targets.data(),
                                      ignored,
                                      losses ? losses->mutable_data() : nullptr,
                                      gradients.mutable_data()};
  return with_team(threads, [&, columns = matrix_of(costs)](Team& team) {
    return labels::class_losses(classes, columns, epsilon, is_mean, team);
  });
}

template <class Real>
void narrow_losses(ExamplesArgument<Real> argument, const Dense<Real>& costs, double epsilon,
                   double tolerance, double relax_a, double relax_b, Index most, int threads) {
  solve(argument, threads, [&, columns = matrix_of(costs)](const auto& examples, Team& team) {
    labels::narrow_losses(examples, columns, {epsilon, tolerance, relax_a, relax_b}, most, team);
  });
}

template <class Real>
void shared_losses(ExamplesArgument<Real> argument, const Dense<Real>& costs, double epsilon,
                   double tolerance, double relax_a, double relax_b, double least_gap,
                   double most_movement, int threads) {
  solve(argument, threads, [&, columns = matrix_of(costs)](const auto& examples, Team& team) {
    labels::shared_losses(examples, columns, {epsilon, tolerance, relax_a, relax_b},
                          {least_gap, most_movement}, team);
  });
}

template <class Real>
void tree_losses(ExamplesArgument<Real> argument, const TreeArgument& fields, int threads) {
  solve(argument, threads, [tree = tree_from(fields)](const auto& examples, Team& team) {
    labels::tree_losses(examples, tree, team);
  });
}

template <class Real>
void ordinal_losses(ExamplesArgument<Real> argument, const Dense<double>& positions,
                    const Dense<Index>& order, double power, int threads) {
  const labels::Line line{span_of(positions), span_of(order), power};
  solve(argument, threads,
        [&](const auto& examples, Team& team) { labels::ordinal_losses(examples, line, team); });
}

template <class Real, class Mass>
void cumulative_losses(const Dense<Real>& logits, const Dense<Mass>& targets,
                       const Dense<double>& positions, double scale, Dense<double> losses,
                       Dense<Real> gradients, int threads) {
  with_team(threads, [scale, rows = matrix_of(logits), masses = matrix_of(targets),
                      line = span_of(positions), out = losses.mutable_data(),
                      slopes = gradients.mutable_data()](Team& team) {
    labels::cumulative_losses(rows, masses, line, scale, out, slopes, team);
  });
}

// Returns the starts, labels and masses of compressed rows, or None if a mass is bad.
template <class Real>
py::object compress_rows(const Dense<Real>& dense) {
  const MatrixView<Real> rows = matrix_of(dense);
  Dense<std::int64_t> starts(Size{rows.rows} + 1);
  std::int64_t* const edges = starts.mutable_data();
  if (!with_team(1, [&](Team&) { return labels::count_entries(rows, edges); })) return py::none();
  Dense<std::int64_t> listed(edges[rows.rows]);
  Dense<double> masses(edges[rows.rows]);
  with_team(1, [&, to = listed.mutable_data(), out = masses.mutable_data()](Team&) {
    labels::list_entries(rows, edges, to, out);
  });
  return py::make_tuple(starts, listed, masses);
}

bool normalise_rows(const Dense<std::int64_t>& starts, Dense<double> masses) {
  return with_team(1, [edges = span_of(starts), data = masses.mutable_data()](Team&) {
    return labels::normalise(edges, data);
  });
}

template <class Real>
void tree_columns(const TreeArgument& fields, const Dense<std::int64_t>& chosen, Dense<Real> out,
                  int threads) {
  with_team(threads, [tree = tree_from(fields), chosen = span_of(chosen), data = out.mutable_data(),
                      pitch = out.shape(1)](Team& team) {
    labels::tree_columns(tree, chosen, data, pitch, team);
  });
}

void tree_sums(const TreeArgument& fields, const Dense<double>& masses, Dense<double> sums) {
  with_team(1, [tree = tree_from(fields), rows = matrix_of(masses),
                out = sums.mutable_data()](Team&) { tree.sum_subtrees(rows, out); });
}

// Each row of `tiles` is one tile of embeddings.
template <class Real>
void embedding_columns(const Dense<Real>& tiles, const Dense<Real>& points, bool cityblock,
                       double unit, double power, Dense<Real> out, int threads) {
  with_team(threads, [=, all = matrix_of(tiles), some = matrix_of(points),
                      data = out.mutable_data(), pitch = out.shape(1)](Team& team) {
    constexpr Index kRun = 32;
    const simd::EmbeddingMetric metric{some.cols, cityblock, unit, power};
    const double work = (1 + some.cols / 8.0) * some.rows * all.rows * simd::kLabelTile;
    team.run((all.rows + kRun - 1) / kRun, team.workers_for(work), [&](Size task, int) {
      const auto first = static_cast<Index>(task * kRun);
      for (Index tile = first; tile < std::min(first + kRun, all.rows); ++tile) {
        labels::kernels<Real>().embedding_costs(metric, all.row(tile), some.data, some.rows,
                                                data + Size{tile} * simd::kLabelTile, pitch);
      }
    });
  });
}

template <class Real>
void bind_in_precision(py::module_& module) {
  module.def("class_losses", &class_losses<Real>);
  module.def("narrow_losses", &narrow_losses<Real>);
  module.def("shared_losses", &shared_losses<Real>);
  module.def("tree_losses", &tree_losses<Real>);
  module.def("ordinal_losses", &ordinal_losses<Real>);
  module.def("cumulative_losses", &cumulative_losses<Real, float>);
  module.def("cumulative_losses", &cumulative_losses<Real, double>);
  module.def("compress_rows", &compress_rows<Real>);
  module.def("tree_columns", &tree_columns<Real>);
  module.def("embedding_columns", &embedding_columns<Real>);
}

}  // namespace

void bind_labels(py::module_& module) {
  module.attr("label_tile") = simd::kLabelTile;
  module.def("tree_sums", &tree_sums);
  module.def("normalise_rows", &normalise_rows);
  bind_in_precision<float>(module);
  bind_in_precision<double>(module);
}

}  // namespace kantor::bindings
