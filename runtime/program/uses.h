// Views of what thunks declare.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// Where a slice is in an iteration of its loop, counted over the whole run.
inline Slice SlotAt(const Slice& slice, int64_t iteration) {
  const Rotation& rotation = slice.rotation;
  return {slice.allocation, slice.offset + (iteration % rotation.count * rotation.stride),
          slice.size};
}

// Everywhere that it can be.
absl::InlinedVector<Slice, 4> SlotsOf(const Slice& slice);

// What a thunk touches on its stream: its uses but for its loads.
BufferUses StreamUses(const Thunk& thunk);

// Visits a thunk, and then those nested in it.
void ForThunkAndNested(const Thunk& thunk, absl::FunctionRef<void(const Thunk&)> visit);

// Gives each resource a byte of an allocation that no program has, so that it conflicts as memory
// does.
class ResourceBytes {
 public:
  BufferUse AsBufferUse(const ResourceUse& use);

 private:
  absl::flat_hash_map<const Resource*, int64_t> offsets_;
};

}  // namespace ferry
