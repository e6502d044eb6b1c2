#include "ferry/runtime/program/uses.h"

#include <algorithm>

#include "ferry/support/status.h"

namespace ferry {

absl::InlinedVector<Slice, 4> SlotsOf(const Slice& slice) {
  absl::InlinedVector<Slice, 4> slots;
  for (int32_t i = 0; i < slice.rotation.count; ++i) slots.push_back(SlotAt(slice, i));
  return slots;
}

BufferUses StreamUses(const Thunk& thunk) {
  if (thunk.lane() == Lane::kLauncher) return {};
  BufferUses uses = thunk.Uses();
  for (const Slice& load : thunk.Loads()) {
    const auto read = std::ranges::find(uses, Reads(load));
    FERRY_CHECK(read != uses.end());
    uses.erase(read);
  }
  return uses;
}

void ForThunkAndNested(const Thunk& thunk, absl::FunctionRef<void(const Thunk&)> visit) {
  visit(thunk);
  for (const ThunkSequence* body : thunk.Bodies()) ForEachThunk(*body, visit);
}

BufferUse ResourceBytes::AsBufferUse(const ResourceUse& use) {
  const int64_t offset = offsets_.try_emplace(use.resource.get(), offsets_.size()).first->second;
  const Slice byte{.allocation = -1, .offset = offset, .size = 1};
  return use.writes ? Writes(byte) : Reads(byte);
}

}  // namespace ferry
