#pragma once

#include <cstdint>
#include <iterator>
#include <limits>
#include <map>
#include <utility>

#include "ferry/runtime/program/buffer_use.h"

namespace ferry {

// An allocation and an offset into it.
using Address = std::pair<int32_t, int64_t>;

inline Address BeginOf(const Slice& slice) { return {slice.allocation, slice.offset}; }
inline Address EndOf(const Slice& slice) { return {slice.allocation, slice.offset + slice.size}; }

// A value for each byte of each allocation, at first Value(). Rotations are ignored.
template <typename Value>
class IntervalMap {
 public:
  // Calls `visit(part, value)` on the runs of bytes that make up `slice`. It may change the value.
  template <typename Visitor>
  void Visit(const Slice& slice, Visitor visit) {
    if (slice.size == 0) return;
    const auto end = CutAt(EndOf(slice));
    for (auto run = CutAt(BeginOf(slice)); run != end; ++run) {
      const int64_t offset = run->first.second;
      visit(Slice{slice.allocation, offset, std::next(run)->first.second - offset}, run->second);
    }
  }

  // Also joins the runs, which keeps later visits short.
  void Assign(const Slice& slice, Value value) {
    if (slice.size == 0) return;
    const auto end = CutAt(EndOf(slice));
    const auto begin = CutAt(BeginOf(slice));
    runs_.erase(std::next(begin), end);
    begin->second = std::move(value);
  }

 private:
  auto CutAt(Address address) {
    const auto run = std::prev(runs_.upper_bound(address));
    return run->first == address ? run : runs_.emplace_hint(std::next(run), address, run->second);
  }

  // Each run lasts until the next begins.
  std::map<Address, Value> runs_ = {{{std::numeric_limits<int32_t>::min(), 0}, Value()}};
};

}  // namespace ferry
