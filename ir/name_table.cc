#include "ferry/ir/name_table.h"

#include <algorithm>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/text/scanner.h"

namespace ferry {
namespace {

std::string_view Stem(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool has_suffix = last != std::string_view::npos && last > 0 && name[last] == '.';
  return has_suffix ? name.substr(0, last) : name;
}

}  // namespace

struct NameTable::Names {
  absl::flat_hash_set<std::string> taken;
  absl::flat_hash_map<std::string, int64_t> last_suffix;
};

NameTable::NameTable() : names_(std::make_unique<Names>()) {}
NameTable& NameTable::operator=(NameTable&&) noexcept = default;
NameTable::~NameTable() = default;

std::string NameTable::Claim(std::string_view wanted) {
  std::string name(wanted.empty() ? "_" : wanted);
  std::ranges::replace_if(name, std::not_fn(IsNameCharacter), '_');
  if (names_->taken.insert(name).second) return name;
  const std::string stem(Stem(name));
  int64_t& suffix = names_->last_suffix[stem];
  do {
    name = stem + '.' + std::to_string(++suffix);
  } while (!names_->taken.insert(name).second);
  return name;
}

}  // namespace ferry
