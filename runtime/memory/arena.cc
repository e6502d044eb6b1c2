#include "ferry/runtime/memory/arena.h"

#include <algorithm>
#include <iterator>

#include "ferry/runtime/memory/system_memory.h"

namespace ferry {

Arena::Arena(DeviceMemory memory) {
  const auto address = reinterpret_cast<intptr_t>(memory.data);
  const int64_t skipped = std::min(RoundUp(address, kBlockAlignment) - address, memory.size);
  memory_ = memory.Part(skipped, memory.size - skipped);
  gaps_.emplace(0, memory_.size);
}

std::optional<DeviceMemory> Arena::Take(int64_t bytes) {
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  if (best == gaps_.end()) return std::nullopt;
  const auto [offset, size] = *best;
  gaps_.erase(best);
  const int64_t taken = Footprint(offset, bytes);
  if (taken < size) gaps_.emplace(offset + taken, size - taken);
  return memory_.Part(offset, bytes);
}

void Arena::Return(DeviceMemory block) {
  const int64_t offset =
      static_cast<std::byte*>(block.data) - static_cast<std::byte*>(memory_.data);
  auto join_with_next = [this](auto gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps_.erase(next);
  };
  const auto gap = gaps_.emplace(offset, Footprint(offset, block.size)).first;
  join_with_next(gap);
  if (gap != gaps_.begin()) join_with_next(std::prev(gap));
}

int64_t Arena::Footprint(int64_t offset, int64_t bytes) const {
  return std::min(RoundUp(bytes, kBlockAlignment), memory_.size - offset);
}

}  // namespace ferry
