// A safetensors file is the length of some JSON, that JSON, and the bytes that it describes.

#include <algorithm>
#include <array>
#include <functional>
#include <nlohmann/json.hpp>

#include "ferry/api/arrays/entry.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr auto kItems = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"BOOL", "b1"},
    {"I8", "i1"},
    {"I16", "i2"},
    {"I32", "i4"},
    {"I64", "i8"},
    {"U8", "u1"},
    {"U16", "u2"},
    {"U32", "u4"},
    {"U64", "u8"},
    {"F16", "f2"},
    {"F32", "f4"},
    {"F64", "f8"},
    {"C64", "c8"},
    {"BF16", "bf16"},
    {"F8_E4M3", "f8e4m3fn"},
    {"F8_E5M2", "f8e5m2"},
    {"F8_E8M0", "f8e8m0fnu"},
});

absl::Status Damaged(std::string_view why) {
  return absl::InvalidArgumentError(Cat("not a safetensors file: ", why));
}

// The JSON library would silently convert a fraction or a negative number.
bool AreCounts(const nlohmann::json& list) {
  return list.is_array() &&
         std::ranges::all_of(list, std::mem_fn(&nlohmann::json::is_number_unsigned));
}

}  // namespace

absl::StatusOr<ArrayEntries> ListSafetensors(std::string_view bytes) try {
  uint64_t length = 0;
  if (bytes.size() >= sizeof(length)) bytes.copy(reinterpret_cast<char*>(&length), sizeof(length));
  if (length == 0 || length > bytes.size() - sizeof(length))
    return Damaged("it has no whole header");
  const auto header = nlohmann::json::parse(bytes.substr(sizeof(length), length));
  if (!header.is_object()) return Damaged("its header lists no arrays");
  const std::string_view data = bytes.substr(sizeof(length) + length);
  ArrayEntries entries;
  for (const auto& [key, array] : header.items()) {
    if (key == "__metadata__") continue;
    for (const char* field : {"data_offsets", "shape"}) {
      if (!AreCounts(array.at(field)))
        return Damaged(Cat("the ", field, " of '", key, "' should be a list of whole numbers"));
    }
    const auto [begin, end] = array.at("data_offsets").get<std::array<uint64_t, 2>>();
    if (begin > end || end > data.size()) return Damaged(Cat("it ends before '", key, "' does"));
    const auto type = array.at("dtype").get<std::string>();
    const auto* item = std::ranges::find(kItems, type, [](const auto& it) { return it.first; });
    const auto dims = array.at("shape").get<std::vector<int64_t>>();
    entries.push_back(EntryOver(
        key, {item != kItems.end() ? std::string(item->second) : type, {dims.begin(), dims.end()}},
        data.substr(begin, end - begin)));
    entries.back().is_in_order = false;
  }
  return entries;
} catch (const nlohmann::json::exception& error) {
  return Damaged(error.what());
}

}  // namespace ferry
