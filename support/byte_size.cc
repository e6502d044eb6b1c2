#include "ferry/support/byte_size.h"

#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/str_format.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

using Unit = std::pair<std::string_view, int64_t>;
constexpr std::array<Unit, 3> kBinaryUnits = {{{"GiB", kGiB}, {"MiB", kMiB}, {"KiB", kKiB}}};
constexpr std::array<Unit, 4> kDecimalUnits = {
    {{"GB", 1'000'000'000}, {"MB", 1'000'000}, {"B", 1}, {"", 1}}};

std::optional<int64_t> UnitSize(std::string_view name) {
  for (const auto& [spelling, size] : kBinaryUnits) {
    if (spelling == name) return size;
  }
  for (const auto& [spelling, size] : kDecimalUnits) {
    if (spelling == name) return size;
  }
  return std::nullopt;
}

}  // namespace

std::string FormatByteSize(int64_t bytes) {
  for (const auto& [name, size] : kBinaryUnits) {
    if (bytes >= size) {
      return absl::StrFormat("%.2f %s", static_cast<double>(bytes) / static_cast<double>(size),
                             std::string(name));
    }
  }
  return absl::StrFormat("%d B", bytes);
}

std::optional<int64_t> ParseByteSize(std::string_view text) {
  double count = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  if (text.starts_with(' ')) text.remove_prefix(1);
  const std::optional<int64_t> unit = UnitSize(text);
  if (!unit) return std::nullopt;
  const double bytes = count * static_cast<double>(*unit);
  if (!(bytes >= 0 && bytes < 0x1p62)) return std::nullopt;
  return static_cast<int64_t>(bytes);
}

}  // namespace ferry
