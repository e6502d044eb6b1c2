#include "ferry/passes/cost/memory_usage.h"

#include <algorithm>
#include <numeric>

namespace ferry {

bool Rotates(const AliasedBuffer& buffer, const Dataflow& flow) {
  return flow.handover().ring_size > 1 && buffer.is_temporary() && buffer.is_transferred &&
         buffer.space == MemorySpace::kDevice;
}

MemoryUsage::MemoryUsage(const Module& module, MemorySpace space)
    : entry_(module.entry()), space_(space), flows_(module) {
  for (const auto& flow : flows_.callees_first()) {
    Frame frame = Measure(*flow);
    frames_[&flow->computation()] = std::move(frame);
  }
}

MemoryUsage::Frame MemoryUsage::Measure(const Dataflow& flow) {
  Frame frame{AnalyzeAliasing(flow)};
  std::vector<int64_t>& change = frame.profile;
  change.resize(flow.order().size() + 1);
  const auto add = [&](int32_t first, int32_t last, int64_t bytes) {
    change[first] += bytes;
    change[last + 1] -= bytes;
  };
  for (const AliasedBuffer& buffer : frame.aliasing.buffers) {
    if (buffer.space != space_) continue;
    if (Rotates(buffer, flow)) {
      change[0] += buffer.size * flow.handover().ring_size;
    } else if (buffer.is_temporary()) {
      add(buffer.first, buffer.last, buffer.size);
    } else if (buffer.constant != nullptr || &flow.computation() == entry_) {
      resident_bytes_ += buffer.size;
    }
  }
  for (const FlowStep& step : flow.steps()) {
    int64_t nested = 0;
    for (const Computation* callee : step.operation->callees()) {
      if (frames_.contains(callee)) nested = std::max(nested, of(callee).peak);
    }
    add(step.position, step.position, nested);
  }
  change.pop_back();
  std::partial_sum(change.begin(), change.end(), change.begin());
  frame.peak = std::ranges::max(frame.profile);
  return frame;
}

}  // namespace ferry
