#include "ferry/api/report/collections.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ferry/api/report/names.h"
#include "ferry/api/report/rows.h"

namespace ferry {

std::vector<Collection> CollectArguments(const Report& report, const Numbering& numbering) {
  absl::flat_hash_map<std::string, std::vector<int32_t>> by_root;
  std::vector<Row> roots;
  for (int32_t i = 0; i < std::ssize(report.arguments); ++i) {
    const std::string path = Readable(report.arguments[i].name);
    const std::string root = path.substr(0, path.find_first_of("[./", 1));
    by_root[root].push_back(i);
    roots.push_back({.description = root, .bytes = report.arguments[i].bytes});
  }
  std::vector<Collection> collections;
  // Arguments that were flattened before they were named, as Arg_0 to Arg_99, fold into one.
  for (const Row& root : Fold(std::move(roots), numbering)) {
    Collection& collection =
        collections.emplace_back(root.description, root.bytes, by_root[root.description]);
    for (const Row& member : root.members) {
      std::ranges::copy(by_root[member.description], std::back_inserter(collection.arguments));
    }
    if (collection.arguments.size() == 1) {
      collection.name = Readable(report.arguments[collection.arguments[0]].name);
    }
  }
  return collections;
}

}  // namespace ferry
