// A guess at the optimal basis, from entropic transport on the shortlist.
#pragma once

#include <span>
#include <vector>

#include "core/watch.hpp"
#include "simplex/masses.hpp"
#include "simplex/shortlist.hpp"

namespace kantor::simplex {

// Relative to the mean row weight, and kept where single precision can scale them.
std::vector<float> relative_weights(std::span<const double> weights, const Marginals& marginals);

// How much dearer a row's spare arcs are than its best: the unit of temperature.
double typical_gap(const Shortlist& list, std::span<const double> g);

// Sinkhorn sweeps in single precision over the listed arcs, at a falling temperature.
//
// A sweep costs as much as a few pivots, and a few hundred of them find nearly every arc of the
// optimal tree. Nothing here needs to converge: a poor guess costs pivots, never accuracy.
class Smoothing {
 public:
  // Improves `g` in place.
  Smoothing(const Shortlist& list, const Marginals& marginals, std::vector<double>& g,
            Watch& watch);

  // Sweeps at the first temperature. Returns how far the potentials have moved apart within a
  // row, in typical gaps: above 2 or so, arcs outside the list have become cheap.
  double settle();

  void append_used_arcs(std::vector<Arc>& arcs) const;

  // Sweeps at `stages` lower ones, and returns the arcs that may carry mass, likeliest first.
  std::vector<Arc> cool(int stages);

  struct Entry {
    Index row;
    Index col;
    float kernel;
  };

 private:
  void sweep(double temperature, int sweeps, float momentum);
  double drift() const;
  void reduce_costs();
  void build_kernel(double epsilon);
  void scale_rows();

  const Shortlist& list_;
  std::vector<double>& g_;
  Watch& watch_;
  std::vector<double> first_g_;
  double unit_ = 0;

  // The listed arcs, with those of one row far apart so that additions to a sum do not queue up.
  std::vector<Arc> arcs_;
  std::vector<double> reduced_;
  std::vector<double> col_least_;
  std::vector<float> exponents_;

  // The arcs that matter at the present temperature, and their places in `arcs_`.
  std::vector<Entry> entries_;
  std::vector<Index> sources_;
  Size active_ = 0;

  std::vector<float> a_, b_;
  std::vector<float> u_, v_, log_v_, velocity_;
  std::vector<float> col_sums_;
};

}  // namespace kantor::simplex
