#include "ferry/runtime/ordering/access_history.h"

#include <algorithm>
#include <bit>

#include "ferry/runtime/program/uses.h"

namespace ferry {
namespace {

std::vector<Address> SortedUnique(std::vector<Address> addresses) {
  std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
  return addresses;
}

}  // namespace

void LaneTimes::RaiseTo(const LaneTimes& other) {
  for (int i = 0; i < kStreamLaneCount; ++i) times[i] = std::max(times[i], other.times[i]);
}

AccessHistory::AccessHistory(std::vector<Address> boundaries)
    : boundaries_(SortedUnique(std::move(boundaries))),
      leaf_count_(std::bit_ceil(boundaries_.size())),
      tree_(2 * leaf_count_) {}

template <typename Within, typename Above>
void AccessHistory::Cover(const Slice& slot, Within within, Above above) const {
  const auto after_begin = std::ranges::upper_bound(boundaries_, BeginOf(slot));
  const auto at_end = std::ranges::lower_bound(boundaries_, EndOf(slot));
  size_t low = leaf_count_ + std::max<ptrdiff_t>(after_begin - boundaries_.begin() - 1, 0);
  size_t high = leaf_count_ + (at_end - boundaries_.begin());
  if (slot.size == 0 || low >= high) return;
  for (size_t left = low / 2, right = (high - 1) / 2; left > 0; left /= 2, right /= 2) {
    above(left);
    if (right != left) above(right);
  }
  for (; low < high; low /= 2, high /= 2) {
    if (low % 2 == 1) within(low++);
    if (high % 2 == 1) within(--high);
  }
}

void AccessHistory::Add(const BufferUse& use, Lane lane, int32_t time) {
  const auto raise = [&](Times& times) {
    times.touched[lane] = std::max(times.touched[lane], time);
    if (use.writes()) times.written[lane] = std::max(times.written[lane], time);
  };
  const auto above = [&](size_t node) { raise(tree_[node].of_any); };
  const auto within = [&](size_t node) {
    raise(tree_[node].of_any);
    raise(tree_[node].of_all);
  };
  for (const Slice& slot : SlotsOf(use.slice)) Cover(slot, within, above);
}

LaneTimes AccessHistory::LatestConflicts(const BufferUse& use) const {
  const auto conflicting = use.writes() ? &Times::touched : &Times::written;
  LaneTimes latest;
  const auto within = [&](size_t node) { latest.RaiseTo(tree_[node].of_any.*conflicting); };
  const auto above = [&](size_t node) { latest.RaiseTo(tree_[node].of_all.*conflicting); };
  for (const Slice& slot : SlotsOf(use.slice)) Cover(slot, within, above);
  return latest;
}

}  // namespace ferry
