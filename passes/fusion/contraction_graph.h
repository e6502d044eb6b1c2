#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"

namespace ferry {

// An acyclic graph whose nodes can be merged as long as it stays acyclic. It keeps a topological
// order, so that a merge looks only at what lies between the two nodes.
class ContractionGraph {
 public:
  using Node = int64_t;

  // Nodes are numbered from zero, and must be added in a topological order.
  Node AddNode();
  void AddEdge(Node from, Node to);

  // The node that `node` is now part of.
  Node Find(Node node);

  // Makes `from` part of `into`. Refuses if a path through a third node joins them, or if too much
  // lies between them to tell in bounded time. `consents` may refuse too; it is asked late.
  bool Merge(Node from, Node into, absl::FunctionRef<bool()> consents);

  int64_t rank(Node node) const { return nodes_[node].rank; }  // In the topological order.

 private:
  struct Entry {
    Node parent;
    int64_t rank;
    int64_t last_visit = 0;
    std::vector<Node> predecessors;  // As they were named when the edges were added.
    std::vector<Node> successors;
  };

  // The nodes ranked between the two that `start` reaches along `edges`, in order of rank. Unset
  // if one of them leads on to `goal`, or if the search gives up.
  std::optional<std::vector<Node>> Between(Node start, Node goal, std::vector<Node> Entry::* edges);

  std::vector<Entry> nodes_;
  int64_t visit_ = 0;
};

}  // namespace ferry
