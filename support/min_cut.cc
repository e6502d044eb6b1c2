#include "ferry/support/min_cut.h"

#include <algorithm>

namespace ferry {

int32_t MinCut::AddNode() {
  outgoing_.emplace_back();
  return static_cast<int32_t>(outgoing_.size() - 1);
}

void MinCut::AddEdge(int32_t from, int32_t to, double capacity) {
  outgoing_[from].push_back(static_cast<int32_t>(edges_.size()));
  edges_.push_back({to, capacity});
  outgoing_[to].push_back(static_cast<int32_t>(edges_.size()));
  edges_.push_back({from, 0});
}

void MinCut::AssignLevels() {
  levels_.assign(outgoing_.size(), -1);
  levels_[kSource] = 0;
  std::vector<int32_t> queue = {kSource};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const int32_t id : outgoing_[queue[i]]) {
      const Edge& edge = edges_[id];
      if (edge.room <= 0 || levels_[edge.to] >= 0) continue;
      levels_[edge.to] = levels_[queue[i]] + 1;
      queue.push_back(edge.to);
    }
  }
}

void MinCut::SaturateShortestPaths() {
  std::vector<size_t> tried(outgoing_.size());
  std::vector<int32_t> path;
  const auto room = [this](int32_t id) { return edges_[id].room; };
  while (tried[kSource] < outgoing_[kSource].size()) {
    const int32_t node = path.empty() ? kSource : edges_[path.back()].to;
    if (node == kSink) {
      const double flow = room(std::ranges::min(path, {}, room));
      for (const int32_t id : path) {
        edges_[id].room -= flow;
        edges_[id ^ 1].room += flow;
      }
      path.erase(std::ranges::find(path, 0.0, room), path.end());
    } else if (tried[node] == outgoing_[node].size()) {
      levels_[node] = -1;
      path.pop_back();
    } else if (const int32_t id = outgoing_[node][tried[node]];
               room(id) > 0 && levels_[edges_[id].to] == levels_[node] + 1) {
      path.push_back(id);
    } else {
      ++tried[node];
    }
  }
}

std::vector<bool> MinCut::Solve() && {
  for (AssignLevels(); levels_[kSink] >= 0; AssignLevels()) SaturateShortestPaths();
  std::vector<bool> reached;
  reached.reserve(levels_.size());
  for (const int32_t level : levels_) reached.push_back(level >= 0);
  return reached;
}

}  // namespace ferry
