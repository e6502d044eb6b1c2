#include "ferry/api/report/numbering.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ferry/api/report/names.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Up to three, as in w1, w2 and w3, are more likely different things than layers.
constexpr size_t kFewestLayers = 4;
constexpr size_t kListedRanges = 4;

struct Number {
  Numbering::Index index;
  size_t begin = 0;
  size_t end = 0;
};

// Each has the letters before it for its noun, and a prime for each other number in between.
std::vector<Number> NumbersIn(std::string_view word) {
  std::vector<Number> numbers;
  if (IsShape(word)) return numbers;
  std::string noun;
  for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    const auto run = [&](auto predicate) {
      while (end < word.size() && predicate(static_cast<unsigned char>(word[end]))) ++end;
      return end > begin;
    };
    if (run([](unsigned char c) { return absl::ascii_isalpha(c) || c >= 0x80; })) {
      noun = word.substr(begin, end - begin);
    } else if (!run(absl::ascii_isdigit)) {
      ++end;
    } else if (int64_t value = 0;
               !noun.empty() && word[begin - 1] != ':' &&  // A source line.
               absl::SimpleAtoi(ToAbsl(word.substr(begin, end - begin)), &value)) {
      numbers.push_back({{noun, value}, begin, end});
      noun += '\'';
    }
  }
  return numbers;
}

}  // namespace

Numbering::Numbering(const Report& report) {
  for (const Report::Argument& argument : report.arguments) Learn(Readable(argument.name));
  std::set<std::string_view> origins;
  for (const Report::Span& span : report.spans) {
    const size_t line = span.description.find('\n');
    if (line != std::string::npos)
      origins.insert(std::string_view(span.description).substr(line + 1));
  }
  for (const std::string_view origin : origins) Learn(Readable(origin));
  std::erase_if(values_, [](const auto& it) { return it.second.size() < kFewestLayers; });
}

void Numbering::Learn(std::string_view readable) {
  for (const absl::string_view word : absl::StrSplit(ToAbsl(readable), ' ')) {
    for (const Number& number : NumbersIn(WithoutSerial(FromAbsl(word)))) {
      values_[number.index.noun].insert(number.index.value);
    }
  }
}

Numbering::Pattern Numbering::PatternOf(std::string_view readable) const {
  Pattern pattern = {.pieces = {""}};
  std::string_view space;
  for (const absl::string_view whole : absl::StrSplit(ToAbsl(readable), ' ')) {
    const std::string_view word = WithoutSerial(FromAbsl(whole));
    pattern.pieces.back() += std::exchange(space, " ");
    size_t done = 0;
    for (Number& number : NumbersIn(word)) {
      if (!values_.contains(number.index.noun)) continue;
      pattern.pieces.back() += word.substr(done, number.begin - done);
      pattern.pieces.emplace_back();
      pattern.indices.push_back(std::move(number.index));
      done = number.end;
    }
    pattern.pieces.back() += word.substr(done);
  }
  return pattern;
}

std::string FormatRanges(const std::set<int64_t>& values) {
  std::vector<std::string> ranges;
  for (auto it = values.begin(); it != values.end();) {
    const int64_t first = *it;
    int64_t last = first;
    for (++it; it != values.end() && *it - 1 == last; ++it) last = *it;
    ranges.push_back(first == last ? Cat(first) : Cat(first, "..", last));
  }
  if (ranges.size() > kListedRanges) {
    return Cat(values.size(), " of ", *values.begin(), "..", *values.rbegin());
  }
  return absl::StrJoin(ranges, ",");
}

}  // namespace ferry
