#include "ferry/passes/fusion/contraction_graph.h"

#include <algorithm>

namespace ferry {
namespace {

constexpr int64_t kMaxEdgesSearched = 1024;

}  // namespace

ContractionGraph::Node ContractionGraph::AddNode() {
  const Node node = std::ssize(nodes_);
  nodes_.push_back({.parent = node, .rank = node});
  return node;
}

void ContractionGraph::AddEdge(Node from, Node to) {
  nodes_[from].successors.push_back(to);
  nodes_[to].predecessors.push_back(from);
}

ContractionGraph::Node ContractionGraph::Find(Node node) {
  while (nodes_[node].parent != node) {
    node = nodes_[node].parent = nodes_[nodes_[node].parent].parent;
  }
  return node;
}

std::optional<std::vector<ContractionGraph::Node>> ContractionGraph::Between(
    Node start, Node goal, std::vector<Node> Entry::* edges) {
  const int64_t low = std::min(rank(start), rank(goal));
  const int64_t high = std::max(rank(start), rank(goal));
  ++visit_;
  int64_t budget = kMaxEdgesSearched;
  std::vector<Node> reached = {start};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Node edge : nodes_[reached[i]].*edges) {
      const Node next = Find(edge);
      if (--budget < 0 || (next == goal && i > 0)) return std::nullopt;
      if (rank(next) <= low || rank(next) >= high || nodes_[next].last_visit == visit_) continue;
      nodes_[next].last_visit = visit_;
      reached.push_back(next);
    }
  }
  reached.erase(reached.begin());
  std::ranges::sort(reached, {}, [this](Node node) { return rank(node); });
  return reached;
}

bool ContractionGraph::Merge(Node from, Node into, absl::FunctionRef<bool()> consents) {
  const Node early = rank(from) < rank(into) ? from : into;
  const Node late = early == from ? into : from;
  const std::optional<std::vector<Node>> after = Between(early, late, &Entry::successors);
  if (!after || !consents()) return false;
  const std::optional<std::vector<Node>> before = Between(late, early, &Entry::predecessors);
  if (!before) return false;

  // The affected nodes trade ranks among themselves: what must precede the merged node only moves
  // down, and what must follow it only moves up.
  std::vector<Node> order = *before;
  order.insert(order.end(), {from, into});
  order.insert(order.end(), after->begin(), after->end());
  std::vector<int64_t> ranks;
  ranks.reserve(order.size());
  for (const Node node : order) ranks.push_back(rank(node));
  std::ranges::sort(ranks);
  for (size_t i = 0; i < order.size(); ++i) nodes_[order[i]].rank = ranks[i];

  nodes_[from].parent = into;
  for (const auto edges : {&Entry::predecessors, &Entry::successors}) {
    std::vector<Node>& joined = nodes_[into].*edges;
    const std::vector<Node> moved = std::move(nodes_[from].*edges);
    joined.insert(joined.end(), moved.begin(), moved.end());
    std::erase_if(joined, [&](Node edge) { return Find(edge) == into; });
  }
  return true;
}

}  // namespace ferry
