#pragma once

#include <cstdint>
#include <vector>

#include "ferry/runtime/program/thunk.h"

namespace ferry {

// The order that one sequence's uses of buffers and resources impose. Any execution that respects
// the edges gives the same bytes as running the thunks in turn. Node i is thunk i; a loop or a
// conditional is one node, with all the uses of what it holds.
//
// An edge that a longer path implies is left out, except that a path with a scheduling edge never
// stands in for an execution edge.
class ExecutionGraph {
 public:
  struct Edge {
    int32_t node;  // The one at the other end.
    EdgeKind kind;
    friend auto operator<=>(const Edge&, const Edge&) = default;
  };

  struct Node {
    std::vector<Edge> in;  // Both in ascending order.
    std::vector<Edge> out;
    int64_t priority = 0;  // How many nodes can be reached from this one.
  };

  explicit ExecutionGraph(const ThunkSequence& thunks);

  const std::vector<Node>& nodes() const { return nodes_; }
  std::vector<int32_t> Sources() const;
  std::vector<int32_t> Sinks() const;
  // Whether each node has an edge from the one before it.
  bool IsSequential() const;

 private:
  std::vector<Node> nodes_;
};

}  // namespace ferry
