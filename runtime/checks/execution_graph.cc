#include "ferry/runtime/checks/execution_graph.h"

#include <algorithm>
#include <bitset>

#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/runtime/program/uses.h"

namespace ferry {
namespace {

using Edge = ExecutionGraph::Edge;
using Node = ExecutionGraph::Node;

// Finds a node's conflicts with the last writer of each byte and its readers since. Every other
// conflict follows from those.
class ConflictFinder {
 public:
  std::vector<Edge> Add(int32_t node, const Thunk& thunk) {
    std::vector<Edge> edges;
    ForThunkAndNested(thunk, [&](const Thunk& part) {
      for (const BufferUse& use : part.Uses()) Touch(node, use, EdgeKind::kExecution, edges);
      for (const ResourceUse& use : part.resource_uses()) {
        Touch(node, resources_.AsBufferUse(use), use.resource->order, edges);
      }
    });
    std::erase_if(edges, [&](Edge edge) { return edge.node == node; });
    // Of two edges from one node, the execution edge sorts first and stays.
    std::ranges::sort(edges);
    edges.erase(std::ranges::unique(edges, {}, &Edge::node).begin(), edges.end());
    return edges;
  }

 private:
  struct History {
    int32_t writer = -1;
    std::vector<int32_t> readers;
  };

  void Touch(int32_t node, const BufferUse& use, EdgeKind kind, std::vector<Edge>& edges) {
    for (const Slice& slot : SlotsOf(use.slice)) {
      bytes_.Visit(slot, [&](const Slice&, History& history) {
        if (history.writer >= 0) edges.push_back({history.writer, kind});
        if (use.writes()) {
          for (const int32_t reader : history.readers) edges.push_back({reader, kind});
        } else if (history.readers.empty() || history.readers.back() != node) {
          history.readers.push_back(node);
        }
      });
      if (use.writes()) bytes_.Assign(slot, {.writer = node});
    }
  }

  IntervalMap<History> bytes_;
  ResourceBytes resources_;
};

// Reachability is worked out for this many targets at a time, so memory stays linear and one pass
// over the edges serves them all.
constexpr int32_t kBlockSize = 2048;
using Block = std::bitset<kBlockSize>;

// Drops the implied edges of `kind` into nodes [first, end). `reached[i]` becomes those of them
// that node i reaches by paths that could stand in for such an edge.
void ReduceBlock(std::vector<Node>& nodes, int32_t first, int32_t end, EdgeKind kind,
                 std::vector<Block>& reached) {
  const auto counts = [&](Edge edge) {
    return edge.node < end && (kind == EdgeKind::kScheduling || edge.kind == kind);
  };
  for (int32_t i = end - 1; i >= 0; --i) {
    Block& block = reached[i].reset();
    std::vector<Edge>& out = nodes[i].out;
    for (const Edge edge : out) {
      if (counts(edge)) block |= reached[edge.node];
    }
    std::erase_if(out, [&](Edge edge) {
      if (!counts(edge) || edge.node < first) return false;
      const bool implied = block.test(edge.node - first);
      block.set(edge.node - first);
      return implied && edge.kind == kind;
    });
  }
}

template <typename Edges>
std::vector<int32_t> NodesWithout(const std::vector<Node>& nodes, Edges edges) {
  std::vector<int32_t> found;
  for (int32_t i = 0; i < std::ssize(nodes); ++i) {
    if ((nodes[i].*edges).empty()) found.push_back(i);
  }
  return found;
}

}  // namespace

ExecutionGraph::ExecutionGraph(const ThunkSequence& thunks) : nodes_(thunks.size()) {
  const auto count = static_cast<int32_t>(thunks.size());
  ConflictFinder conflicts;
  bool has_scheduling_edges = false;
  for (int32_t i = 0; i < count; ++i) {
    for (const auto [from, kind] : conflicts.Add(i, *thunks[i])) {
      nodes_[from].out.push_back({i, kind});
      has_scheduling_edges |= kind == EdgeKind::kScheduling;
    }
  }
  std::vector<Block> reached(count);
  for (int32_t first = 0; first < count; first += kBlockSize) {
    const int32_t end = std::min(first + kBlockSize, count);
    ReduceBlock(nodes_, first, end, EdgeKind::kExecution, reached);
    if (has_scheduling_edges) ReduceBlock(nodes_, first, end, EdgeKind::kScheduling, reached);
    for (int32_t i = 0; i < end; ++i) {
      nodes_[i].priority += static_cast<int64_t>(reached[i].count());
    }
  }
  for (int32_t i = 0; i < count; ++i) {
    for (const auto [to, kind] : nodes_[i].out) nodes_[to].in.push_back({i, kind});
  }
}

std::vector<int32_t> ExecutionGraph::Sources() const { return NodesWithout(nodes_, &Node::in); }

std::vector<int32_t> ExecutionGraph::Sinks() const { return NodesWithout(nodes_, &Node::out); }

bool ExecutionGraph::IsSequential() const {
  for (int32_t i = 1; i < std::ssize(nodes_); ++i) {
    if (nodes_[i].in.empty() || nodes_[i].in.back().node != i - 1) return false;
  }
  return true;
}

}  // namespace ferry
