#include "ferry/api/report/rows.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "ferry/api/report/names.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

void AddTo(Row& sum, const Row& row) {
  // Nested loops can multiply these beyond any integer.
  constexpr int64_t kMost = int64_t{1} << 62;
  sum.count += std::min(row.count, kMost - sum.count);
  sum.bytes += std::min(row.bytes, kMost - sum.bytes);
  sum.seconds += row.seconds;
}

class Family {
 public:
  void Add(const Numbering::Pattern& pattern, Row row) {
    pieces_ = pattern.pieces;
    const auto [member, is_new] = members_.try_emplace({pattern.indices, row.description}, row);
    if (!is_new) AddTo(member->second, row);
  }

  Row Join() && {
    if (members_.size() == 1) return std::move(members_.begin()->second);
    Row row = {.description = Describe(), .note = members_.begin()->second.note, .count = 0};
    for (auto& [key, member] : members_) {
      AddTo(row, member);
      member.note.clear();
      row.members.push_back(std::move(member));
    }
    return row;
  }

 private:
  std::string Describe() const {
    std::string text = pieces_[0];
    for (size_t i = 1; i < pieces_.size(); ++i) {
      std::set<int64_t> values;
      for (const auto& [key, member] : members_) values.insert(key.first[i - 1].value);
      const bool is_bare = values.size() == 1 || text.ends_with('[');
      Append(text, is_bare ? "" : "{", FormatRanges(values), is_bare ? "" : "}", pieces_[i]);
    }
    return text;
  }

  std::vector<std::string> pieces_;
  std::map<std::pair<std::vector<Numbering::Index>, std::string>, Row> members_;
};

}  // namespace

std::vector<Row> Fold(std::vector<Row> rows, const Numbering& numbering) {
  std::vector<Family> families;
  std::map<std::pair<std::vector<std::string>, std::string>, size_t> places;
  for (Row& row : rows) {
    row.description = Readable(row.description);
    const Numbering::Pattern pattern = numbering.PatternOf(row.description);
    const auto [place, is_new] = places.try_emplace({pattern.pieces, row.note}, families.size());
    if (is_new) families.emplace_back();
    families[place->second].Add(pattern, std::move(row));
  }
  rows.clear();
  for (Family& family : families) rows.push_back(std::move(family).Join());
  std::ranges::stable_sort(rows, std::greater<>(),
                           [](const Row& it) { return std::pair(it.seconds, it.bytes); });
  return rows;
}

Row Sum(std::span<const Row> rows) {
  Row sum = {.count = 0};
  for (const Row& row : rows) AddTo(sum, row);
  return sum;
}

void SumTail(std::vector<Row>& rows, size_t kept) {
  if (rows.size() <= kept + 1) return;
  Row tail = Sum(std::span(rows).subspan(kept));
  tail.count = 1;
  tail.description = Cat("and ", rows.size() - kept, " more");
  std::move(rows.begin() + kept, rows.end(), std::back_inserter(tail.members));
  for (Row& member : tail.members) member.members.clear();
  rows.resize(kept);
  rows.push_back(std::move(tail));
}

}  // namespace ferry
