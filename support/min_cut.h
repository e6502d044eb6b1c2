#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace ferry {

// The cheapest set of edges that separates a source from a sink, by Dinic's algorithm.
class MinCut {
 public:
  static constexpr int32_t kSource = 0;
  static constexpr int32_t kSink = 1;
  static constexpr double kUncuttable = std::numeric_limits<double>::infinity();

  int32_t AddNode();
  // Every path from the source to the sink needs an edge that can be cut.
  void AddEdge(int32_t from, int32_t to, double capacity);

  // By node, whether it is on the source's side. Of equal cuts, the one with the fewest such nodes.
  std::vector<bool> Solve() &&;

 private:
  struct Edge {
    int32_t to;
    double room;
  };

  void AssignLevels();
  void SaturateShortestPaths();

  std::vector<Edge> edges_;  // Edge i ^ 1 is the reverse of edge i.
  std::vector<std::vector<int32_t>> outgoing_{2};
  std::vector<int32_t> levels_;  // The distance from the source over edges with room, or -1.
};

}  // namespace ferry
