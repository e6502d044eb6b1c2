// The arrays in a file, before it is known what each is for.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/api/arrays/array_source.h"
#include "ferry/api/arrays/npy.h"

namespace ferry {

struct ArrayEntry {
  std::string file;  // Empty if there is no need to say.
  std::string key;
  // Whether the user chose its place in the file. A safetensors file is sorted when it is saved.
  bool is_in_order = true;
  StoredArray stored;
  std::function<absl::StatusOr<Literal>(const Shape& expected)> read;
  // Its data as they are stored. `data` and `in_file` are unset for an entry of an archive.
  uint64_t data_bytes = 0;
  PartReader read_part;
  const char* data = nullptr;
  std::function<absl::StatusOr<DiskArrayPtr>()> in_file;
};

using ArrayEntries = std::vector<ArrayEntry>;

// `bytes` must outlive the entries.
absl::StatusOr<ArrayEntries> ListNpz(std::string_view bytes);
absl::StatusOr<ArrayEntries> ListSafetensors(std::string_view bytes);

// An entry whose data are `bytes`.
ArrayEntry EntryOver(std::string key, StoredArray stored, std::string_view bytes);
absl::StatusOr<ArrayEntries> ListNpy(std::string_view bytes, std::string key);

}  // namespace ferry
