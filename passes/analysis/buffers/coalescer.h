// The data structure behind aliasing.h: groups of values that merge if their lives allow it.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/analysis/buffers/aliasing.h"
#include "ferry/passes/analysis/buffers/dataflow.h"

namespace ferry {

// Time runs twice as fast as the schedule, to leave room for a copy just before each step.
inline int32_t TimeOf(int32_t position) { return 2 * position + 1; }

// Whether a step of this kind can ever put an output in `space` over an operand that is not the
// output's target.
bool CanWriteWhereItReads(const Instruction& operation, MemorySpace space);

// The time for which some bytes hold one thing.
struct Life {
  void AddRead(int32_t step, int32_t until);

  int32_t start = 0;
  int32_t end = 0;
  int32_t last_reader = -1;    // The step that sets `end`.
  int32_t end_of_others = 0;   // What `end` would be without that step.
  int32_t value = -1;          // The value whose definition wrote the bytes.
  int32_t content = -1;        // The value that they are bytes of: `value`, or one it copied.
  int64_t content_offset = 0;  // Where byte 0 of `content` would be.
  int32_t piece = 0;           // Of the output that defines `value`.
};

struct Rectangle {
  int64_t begin = 0;
  int64_t end = 0;
  Life life;
};

class Coalescer {
 public:
  struct Group {
    AliasedBuffer buffer;  // With `first` and `last` as times.
    int32_t last_write = 0;
    std::vector<Rectangle> rectangles;
    BufferPlace parent;  // Set once it is merged into another group.
  };

  explicit Coalescer(const Dataflow& flow) : flow_(flow), groups_of_(flow.values().size(), -1) {}

  int32_t AddGroup(const AliasedBuffer& buffer);
  void AddToGroup(int32_t value, int32_t group) { groups_of_[value] = group; }
  Group& group(int32_t id) { return groups_[id]; }
  BufferPlace PlaceOf(const ByteView& view) const;

  // Whether bytes may be written for `next` although `previous` held them.
  bool MayFollow(const Life& previous, const Life& next) const;

  // Merges the temporary group `inner` into the group of `place`, unless their lives overlap.
  bool TryMerge(int32_t inner, BufferPlace place);

  Aliasing Finish();

 private:
  bool MayWriteOverOperands(const Life& next) const;
  bool Interfere(const Group& inner, const Group& outer, int64_t offset) const;

  bool MayOverwrite(const Instruction& operation, int32_t output, int32_t operand) const;

  const Dataflow& flow_;
  // By fused computation, output and operand. Each answer takes an analysis of the whole kernel.
  mutable absl::flat_hash_map<std::tuple<const Computation*, int32_t, int32_t>, bool> overwrites_;
  std::vector<Group> groups_;
  std::vector<int32_t> groups_of_;  // By value.
};

}  // namespace ferry
