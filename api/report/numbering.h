// Which numbers in a program's names count its layers, as in layers[3] and Block_3, and which are
// just part of a name, as in fc2. It goes by how many numbers follow the same word.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/api/report/report.h"

namespace ferry {

class Numbering {
 public:
  struct Index {
    std::string noun;  // "layers"
    int64_t value = 0;

    friend auto operator<=>(const Index&, const Index&) = default;
  };
  // A description without its serial numbers, cut at each index into the pieces around them.
  struct Pattern {
    std::vector<std::string> pieces;
    std::vector<Index> indices;
  };

  explicit Numbering(const Report& report);

  Pattern PatternOf(std::string_view readable) const;

 private:
  void Learn(std::string_view readable);

  std::map<std::string, std::set<int64_t>> values_;  // By noun.
};

// "0..13,20", or "17 of 0..31" where they are scattered.
std::string FormatRanges(const std::set<int64_t>& values);

}  // namespace ferry
