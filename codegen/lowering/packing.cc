#include "ferry/codegen/lowering/packing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace ferry {
namespace {

// Placing each reservation among all the others packs tighter, but takes quadratic time.
constexpr size_t kMaxQuadraticCount = 32768;
constexpr int32_t kWindowCount = 64;

template <typename Key>
std::vector<int32_t> SortedBy(absl::Span<const Reservation> reservations, Key key) {
  std::vector<int32_t> order(reservations.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t id) { return key(reservations[id]); });
  return order;
}

// Best fit, as an allocator would do it at run time.
class FreeList {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const bool free_tail =
          !by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_;
      const int64_t missing = bytes - (free_tail ? by_offset_.rbegin()->second : 0);
      Give(size_, missing);
      size_ += missing;
      fit = by_size_.lower_bound({bytes, 0});
    }
    const auto [length, offset] = *fit;
    Erase(by_offset_.find(offset));
    if (length > bytes) Give(offset + bytes, length - bytes);
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      Erase(after);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        Erase(before);
      }
    }
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

 private:
  void Erase(std::map<int64_t, int64_t>::iterator hole) {
    by_size_.erase({hole->second, hole->first});
    by_offset_.erase(hole);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

Packing PackInTimeOrder(absl::Span<const Reservation> reservations) {
  Packing packing{std::vector<int64_t>(reservations.size())};
  FreeList free;
  std::set<std::pair<int32_t, int32_t>> live;
  for (const int32_t id : SortedBy(reservations, [](const Reservation& it) { return it.first; })) {
    while (!live.empty() && live.begin()->first < reservations[id].first) {
      const int32_t ended = live.extract(live.begin()).value().second;
      free.Give(packing.offsets[ended], reservations[ended].size);
    }
    if (reservations[id].size == 0) continue;
    packing.offsets[id] = free.Take(reservations[id].size);
    live.emplace(reservations[id].last, id);
  }
  packing.size = free.size();
  return packing;
}

// Puts each in turn at the lowest offset that those before it leave free. Time is cut into windows,
// so that a reservation meets only those that are near it.
Packing PackLowest(absl::Span<const Reservation> reservations, const std::vector<int32_t>& order) {
  struct Placed {
    int64_t begin, end;
    int32_t first, last;
  };
  const int32_t times = std::ranges::max(reservations, {}, &Reservation::last).last + 1;
  const int32_t width = times / kWindowCount + 1;
  std::vector<std::vector<Placed>> windows(kWindowCount);  // Each by offset.
  std::vector<size_t> passed;
  Packing packing{std::vector<int64_t>(reservations.size())};
  for (const int32_t id : order) {
    const Reservation& next = reservations[id];
    const auto met = absl::MakeSpan(windows).subspan(next.first / width,
                                                     next.last / width - next.first / width + 1);
    int64_t& offset = packing.offsets[id];
    passed.assign(met.size(), 0);
    for (int64_t tried = -1; std::exchange(tried, offset) != offset;) {
      for (size_t w = 0; w < met.size(); ++w) {
        for (size_t& i = passed[w]; i < met[w].size() && met[w][i].begin < offset + next.size;
             ++i) {
          const Placed& other = met[w][i];
          if (other.last >= next.first && next.last >= other.first) {
            offset = std::max(offset, other.end);
          }
        }
      }
    }
    packing.size = std::max(packing.size, offset + next.size);
    for (std::vector<Placed>& window : met) {
      window.insert(std::ranges::upper_bound(window, offset, {}, &Placed::begin),
                    {offset, offset + next.size, next.first, next.last});
    }
  }
  return packing;
}

}  // namespace

Packing Pack(absl::Span<const Reservation> reservations) {
  Packing best = PackInTimeOrder(reservations);
  if (reservations.empty() || reservations.size() > kMaxQuadraticCount) return best;
  const auto largest = [](const Reservation& it) {
    return std::pair(-it.size, it.first - it.last);
  };
  const auto longest = [](const Reservation& it) {
    return std::pair(it.first - it.last, -it.size);
  };
  const auto bulkiest = [](const Reservation& it) {
    return -static_cast<double>(it.size) * (it.last - it.first + 1);
  };
  for (const std::vector<int32_t>& order :
       {SortedBy(reservations, largest), SortedBy(reservations, longest),
        SortedBy(reservations, bulkiest)}) {
    Packing packing = PackLowest(reservations, order);
    if (packing.size < best.size) best = std::move(packing);
  }
  return best;
}

}  // namespace ferry
