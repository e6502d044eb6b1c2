#include "ferry/runtime/program/buffer_use.h"

#include <algorithm>

#include "ferry/support/strings.h"

namespace ferry {

bool Conflict(const BufferUse& a, const BufferUse& b) {
  const Slice& x = a.slice;
  const Slice& y = b.slice;
  return (a.writes() || b.writes()) && x.allocation == y.allocation &&
         std::max(x.offset, y.offset) < std::min(x.offset + x.size, y.offset + y.size);
}

std::string ToString(const Slice& slice) {
  std::string text =
      Cat("a", slice.allocation, "[", slice.offset, ":", slice.offset + slice.size, "]");
  if (const Rotation& rotation = slice.rotation; rotation.count > 1) {
    Append(text, "+(loop", rotation.loop, "%", rotation.count, ")*", rotation.stride);
  }
  return text;
}

}  // namespace ferry
