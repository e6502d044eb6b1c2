#pragma once

#include <cstdint>
#include <iterator>
#include <map>

namespace ferry {

// A value for each of some disjoint half-open ranges. Ranges split where they are partly touched.
template <typename T>
class RangeMap {
 public:
  // Calls `visit(begin, end, value)` on the parts of [begin, end) that have a value, in order.
  template <typename Visitor>
  void Visit(int64_t begin, int64_t end, Visitor visit) {
    if (begin >= end) return;
    const auto last = SplitAt(end);
    for (auto it = SplitAt(begin); it != last; ++it) {
      visit(it->first, it->second.end, it->second.value);
    }
  }

  void Assign(int64_t begin, int64_t end, T value) {
    if (begin >= end) return;
    const auto last = SplitAt(end);
    ranges_.emplace_hint(ranges_.erase(SplitAt(begin), last), begin, Entry{end, std::move(value)});
  }

 private:
  struct Entry {
    int64_t end;
    T value;
  };

  // Returns the first range that begins at or after `point`.
  auto SplitAt(int64_t point) {
    const auto next = ranges_.lower_bound(point);
    if (next == ranges_.begin() || std::prev(next)->second.end <= point) return next;
    Entry& straddling = std::prev(next)->second;
    const auto tail = ranges_.emplace_hint(next, point, straddling);
    straddling.end = point;
    return tail;
  }

  std::map<int64_t, Entry> ranges_;
};

}  // namespace ferry
