// Flows on graphs and trees, for a whole batch in one call. Python has checked the nodes and the
// lengths, and passes both sides' weights.
#include <algorithm>
#include <mutex>
#include <optional>
#include <tuple>

#include "bindings/call.hpp"
#include "graphs/few_ends.hpp"
#include "graphs/solver.hpp"
#include "graphs/tree.hpp"

namespace kantor::bindings {
namespace {

using Indices = Contiguous<Index>;

// Each level adds to the one before: the cost; `f` and the flow; `g` and the plan.
enum Level : std::uint8_t { cost_level, gradient_level, plan_level };

// What a level leaves out has no elements.
struct Results {
  Results(const Shape& batch, int wanted, Size sites, Size edge_count)
      : level(wanted),
        edges(level >= gradient_level ? edge_count : 0),
        entries(level >= plan_level ? 2 * sites - 1 : 0),
        cost(batch),
        marginal_error(batch),
        iterations(batch),
        f(batch, level >= gradient_level ? sites : 0),
        g(batch, level >= plan_level ? sites : 0),
        flow(batch, edges),
        rows(batch, entries),
        cols(batch, entries),
        masses(batch, entries) {}

  void write_cost(Size k, double value) const {
    *cost[k] = value;
    *marginal_error[k] = 0;
    *iterations[k] = 0;
  }

  Status solve(Size k, const graphs::Network& network, std::span<const Index> tails,
               const Weights& weights, Team& team) const {
    if (weights.totals.status != Status::ok) return weights.totals.status;
    const auto detail = level >= plan_level ? simplex::Detail::full : simplex::Detail::cost_only;
    graphs::GraphTransport transport = graphs::solve(network, weights, detail, team);
    if (transport.status != Status::ok) return transport.status;
    *cost[k] = transport.cost;
    *marginal_error[k] = transport.marginal_error;
    *iterations[k] = transport.pivots;
    if (level == cost_level) return Status::ok;

    std::ranges::copy(transport.f, f[k]);
    std::ranges::copy(transport.g, g[k]);
    std::fill_n(flow[k], edges, 0);
    for (const auto [edge, tail, mass] : transport.flows) {
      if (edge < edges) flow[k][edge] = tail == tails[edge] ? mass : -mass;
    }
    transport.plan.resize(entries);
    std::ranges::transform(transport.plan, rows[k], &simplex::Shipment::row);
    std::ranges::transform(transport.plan, cols[k], &simplex::Shipment::col);
    std::ranges::transform(transport.plan, masses[k], &simplex::Shipment::mass);
    return Status::ok;
  }

  py::tuple to_python(const Failure& failure) const {
    return failure.with(cost, flow, marginal_error, iterations, f, g, rows, cols, masses);
  }

  int level;
  Size edges;
  Size entries;
  Output<double> cost, marginal_error;
  Output<std::int64_t> iterations;
  Output<double> f, g, flow;
  Output<Index> rows, cols;
  Output<double> masses;
};

// The number of nodes, the ends of the edges, and whether they are directed.
using GraphArgument = std::tuple<Index, Indices, Indices, bool>;

py::tuple graph_flows(const GraphArgument& graph, const Array<double>& array, const Call& call,
                      int level) {
  const Index nodes = std::get<0>(graph);
  const auto tails = view(std::get<1>(graph));
  const auto heads = view(std::get<2>(graph));
  const Batched<double, 1> lengths(array, call.batch);
  const BatchWeights weights(call, nodes, nodes);
  const Results results(call.batch, level, nodes, std::ssize(tails));
  const Size count = count_of(call.batch);
  const double work = 500 * static_cast<double>(nodes + std::ssize(tails));

  // Built by the first problem that needs it.
  std::optional<graphs::Network> shared;
  std::mutex building;
  const auto solve = [&](Size k, Team& team) {
    const graphs::Edges edges{nodes, tails, heads, lengths[k], std::get<3>(graph)};
    const Weights problem = weights[k];
    if (level == cost_level && problem.totals.status == Status::ok) {
      if (const auto cost = graphs::cost_from_distances(edges, problem, team)) {
        results.write_cost(k, *cost);
        return Status::ok;
      }
    }
    if (!lengths.is_shared()) return results.solve(k, graphs::Network(edges), tails, problem, team);
    if (const std::scoped_lock lock(building); !shared) shared.emplace(edges);
    return results.solve(k, *shared, tails, problem, team);
  };
  return results.to_python(
      without_gil(call, [&](Team& team) { return for_each_problem(count, work, team, solve); }));
}

// The fields of `labels::Tree`, the caller's number for each node, and the height.
using TreeArgument = std::tuple<Indices, Contiguous<double>, Indices, Indices, double>;

// A tree as a graph. The labels are its first nodes, each tied to its place by a free edge; the
// first edges lead up from the nodes of the tree, in the caller's order.
class TreeEdges {
 public:
  TreeEdges(const labels::Tree& tree, std::span<const Index> names)
      : tails_(tree.size()), heads_(tree.size()), lengths_(tree.size() + tree.nodes.size()) {
    const auto labels = static_cast<Index>(tree.nodes.size());
    for (Index node = 0; node < std::ssize(tree.parents); ++node) {
      tails_[names[node]] = labels + node;
      heads_[names[node]] = labels + tree.parents[node];
      lengths_[names[node]] = tree.weights[node];
    }
    for (Index label = 0; label < labels; ++label) {
      tails_.push_back(label);
      heads_.push_back(labels + tree.nodes[label]);
    }
  }

  graphs::Edges edges() const {
    const auto count = static_cast<Index>(lengths_.size());
    return {count, tails_, heads_, {lengths_.data(), count}, false};
  }

 private:
  std::vector<Index> tails_;
  std::vector<Index> heads_;
  std::vector<double> lengths_;
};

// A tree with the lengths of one problem.
struct MeasuredTree {
  labels::Tree tree;
  double height = 0;
  Aligned<double> lengths{};

  void set_lengths(VectorView<double> given, std::span<const Index> names) {
    lengths.resize(tree.parents.size());
    for (Size node = 0; node < std::ssize(lengths); ++node) lengths[node] = given[names[node]];
    tree.weights = lengths;
    Aligned<double> depths(tree.size());
    tree.distances_from(static_cast<Index>(lengths.size()), depths);
    height = std::ranges::max(depths);
  }
};

// Distances take two passes in doubles where those suffice; all else is solved as a graph. Without
// `array`, the lengths are the tree's own.
py::tuple tree_flows(const TreeArgument& fields, const std::optional<Array<double>>& array,
                     const Call& call, int level) {
  const auto parents = view(std::get<0>(fields));
  const auto places = view(std::get<2>(fields));
  const auto names = view(std::get<3>(fields));
  MeasuredTree shared{{parents, {std::get<1>(fields).data(), parents.size()}, places},
                      std::get<4>(fields)};
  const auto labels = static_cast<Index>(places.size());
  const Batched<double, 1> lengths(array, call.batch);
  const Batched<double, 1> a(call.a, call.batch);
  const Batched<double, 1> b(call.b, call.batch);
  const BatchWeights weights(call, labels, labels);
  const Results results(call.batch, level, labels, std::ssize(names));
  const Size count = count_of(call.batch);
  const int lanes = lengths.is_shared() ? graphs::TreePasses::lanes_for(shared.tree, count) : 1;
  const auto measure = [&](Size k, MeasuredTree& own) -> const MeasuredTree& {
    if (lengths.is_shared()) return shared;
    own.tree = shared.tree;
    own.set_lengths(lengths[k], names);
    return own;
  };

  std::vector<std::uint8_t> is_done(count);
  const auto try_passes = [&](Size first, Size end) {
    graphs::TreePasses passes(shared.tree, lanes, std::max(call.weights.rounding, 16 * kEpsilon));
    MeasuredTree own;
    for (Size start = first; start < end; start += lanes) {
      for (int lane = 0; lane < lanes; ++lane) {
        const Size k = std::min(start + lane, end - 1);
        passes.set_pair(lane, a[k], b[k]);
      }
      const MeasuredTree& measured = measure(start, own);
      passes.run(measured.tree, measured.height);
      for (int lane = 0; lane < lanes && start + lane < end; ++lane) {
        const std::optional<double> distance = passes.distance(lane);
        if (!distance) continue;
        const Size k = start + lane;
        is_done[k] = 1;
        results.write_cost(k, *distance);
        if (level > cost_level) passes.write_gradients(lane, names, results.flow[k], results.f[k]);
      }
    }
    return std::count(is_done.begin() + first, is_done.begin() + end, 1);
  };

  return results.to_python(without_gil(call, [&](Team& team) {
    if (array && lengths.is_shared() && count > 0) shared.set_lengths(lengths[0], names);
    const Size size = std::ssize(names) + labels + 16;
    if (level < plan_level) {
      // A task is long enough to repay its memory.
      const Size run = lanes * std::max<Size>((Size{1} << 16) / (lanes * size), 1);
      const double work = (level == cost_level ? 1.5 : 8.0) * static_cast<double>(count * size);
      team.run((count + run - 1) / run, team.workers_for(work), [&](Size task, int) {
        team.watch().count_problems(try_passes(task * run, std::min((task + 1) * run, count)));
      });
    }

    std::vector<Size> rest;
    for (Size k = 0; k < count; ++k) {
      if (is_done[k] == 0) rest.push_back(k);
    }
    const double work = 500 * static_cast<double>(size);
    Failure failure = for_each_problem(std::ssize(rest), work, team, [&](Size task, Team& part) {
      const Size k = rest[task];
      MeasuredTree own;
      const TreeEdges graph(measure(k, own).tree, names);
      return results.solve(k, graphs::Network(graph.edges()), graph.edges().tails, weights[k],
                           part);
    });
    if (failure.status != Status::ok) failure.problem = rest[failure.problem];
    return failure;
  }));
}

}  // namespace

void bind_graphs(py::module_& module) {
  module.def("graph_flows", &graph_flows);
  module.def("tree_flows", &tree_flows);
}

}  // namespace kantor::bindings
