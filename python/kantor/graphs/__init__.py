"""W1 on trees and graphs, as a flow on their edges, with no matrix of distances."""

from kantor.graphs._solve import GraphTransport, graph_wasserstein, solve_graph, tree_wasserstein
from kantor.losses import LabelTree

__all__ = ["GraphTransport", "LabelTree", "graph_wasserstein", "solve_graph", "tree_wasserstein"]
