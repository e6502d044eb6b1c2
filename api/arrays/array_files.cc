#include "ferry/api/arrays/array_files.h"

#include <deque>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "ferry/runtime/execution/errors.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

absl::StatusOr<ArrayEntries> List(const std::filesystem::path& path, std::string_view bytes) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (extension == ".npy") return ListNpy(bytes, path.stem());
  return extension == ".safetensors" ? ListSafetensors(bytes) : ListNpz(bytes);
}

}  // namespace

absl::StatusOr<MatchedArrays> ReadArrayFiles(absl::Span<const std::string> paths,
                                             InstructionSpan values) {
  std::deque<std::string> contents;
  ArrayEntries entries;
  // From the last, since an archive that has every argument replaces the files before it.
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    FERRY_ASSIGN_OR_RETURN(contents.emplace_back(), ReadFile(*path));
    absl::StatusOr<ArrayEntries> listed = List(*path, contents.back());
    FERRY_RETURN_IF_ERROR(WithContext(*path, listed.status()));
    for (ArrayEntry& entry : *listed) entry.file = paths.size() > 1 ? *path : "";
    entries.insert(entries.begin(), listed->begin(), listed->end());
    if (path == paths.rbegin() && IsNumberedInFull(entries, values)) break;
  }
  absl::StatusOr<MatchedArrays> matched = MatchArrays(entries, values);
  if (paths.size() == 1) FERRY_RETURN_IF_ERROR(WithContext(paths[0], matched.status()));
  return matched;
}

}  // namespace ferry
