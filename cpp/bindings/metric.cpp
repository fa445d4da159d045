// Triangle inequalities and edit distances. Python has checked every entry.
#include <tuple>

#include "bindings/call.hpp"
#include "metric/edits.hpp"
#include "metric/triangles.hpp"

namespace kantor::bindings {
namespace {

using Matrix = Contiguous<double>;
using Numbers = Contiguous<Index>;

// Where each word starts, and the letters of all of them.
using WordsArgument = std::tuple<Contiguous<std::int64_t>, Numbers>;

class Words {
 public:
  explicit Words(const WordsArgument& argument)
      : starts_(std::get<0>(argument).data()),
        letters_(std::get<1>(argument).data()),
        size_(std::get<0>(argument).size() - 1) {}

  Size size() const { return size_; }
  double letters() const { return static_cast<double>(starts_[size_] + size_); }
  metric::Word operator[](Size k) const {
    return {letters_ + starts_[k], letters_ + starts_[k + 1]};
  }

 private:
  const std::int64_t* starts_;
  const Index* letters_;
  Size size_;
};

MatrixView<double> square(const Matrix& matrix) {
  const auto size = static_cast<Index>(matrix.shape(0));
  return {matrix.data(), size, size, size};
}

bool has_triangles(const Matrix& matrix, const Call& call) {
  const MatrixView<double> cost = square(matrix);
  return without_gil(call, [&](Team& team) { return metric::has_triangles(cost, team); });
}

py::tuple project(const Matrix& matrix, double tolerance, const Call& call) {
  const Index size = square(matrix).rows;
  const Output<double> out({size, size});
  std::copy_n(matrix.data(), matrix.size(), out[0]);
  const Status status =
      without_gil(call, [&](Team& team) { return metric::project(out[0], size, tolerance, team); });
  return py::make_tuple(static_cast<int>(status), out.array());
}

// Without a second list, the matrix is that of the first with itself.
py::object edit_distances(const WordsArgument& first, const std::optional<WordsArgument>& second,
                          const Matrix& matrix, const Call& call) {
  const Words xs(first);
  const Words ys(second ? *second : first);
  const MatrixView<double> operations = square(matrix);
  const Output<double> out({xs.size(), ys.size()});
  without_gil(call, [&](Team& team) {
    team.run(xs.size(), team.workers_for(4 * xs.letters() * ys.letters()), [&](Size row, int) {
      team.watch().poll();
      metric::Aligner aligner(operations, team.watch());
      for (Size col = second ? 0 : row; col < ys.size(); ++col) {
        const double distance = *out[row * ys.size() + col] = aligner.distance(xs[row], ys[col]);
        if (!second) *out[col * ys.size() + row] = distance;
      }
    });
  });
  return out.array();
}

// Sums the operations between all pairs of words, with a weight for each pair.
py::object edit_counts(const WordsArgument& argument, const Matrix& pairs, const Matrix& matrix,
                       const Call& call) {
  const Words words(argument);
  const MatrixView<double> weights = square(pairs);
  const MatrixView<double> operations = square(matrix);
  const Output<double> counts({operations.rows, operations.cols});
  std::fill_n(counts[0], matrix.size(), 0);
  without_gil(call, [&](Team& team) {
    metric::Aligner aligner(operations, team.watch());
    for (Index row = 0; row < weights.rows; ++row) {
      team.watch().poll();
      for (Index col = 0; col < weights.cols; ++col) {
        if (weights(row, col) != 0)
          aligner.count(words[row], words[col], weights(row, col), counts[0]);
      }
    }
  });
  return counts.array();
}

}  // namespace

void bind_metric(py::module_& module) {
  module.def("has_triangles", &has_triangles);
  module.def("project_on_triangles", &project);
  module.def("edit_distances", &edit_distances);
  module.def("edit_counts", &edit_counts);
}

}  // namespace kantor::bindings
