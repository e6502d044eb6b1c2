#include "ferry/support/byte_size.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Unit = std::pair<std::string_view, int64_t>;
constexpr std::array<Unit, 3> kBinaryUnits = {{{"GiB", kGiB}, {"MiB", kMiB}, {"KiB", kKiB}}};

// "gb" is decimal. A bare "g" is binary, as to ulimit, Docker and Slurm.
std::optional<double> UnitSize(std::string_view name) {
  if (name.empty() || name == "b" || name == "bytes") return 1;
  const size_t prefix = std::string_view("kmgtp").find(name[0]);
  name.remove_prefix(1);
  if (prefix == std::string_view::npos ||
      (!name.empty() && name != "b" && name != "i" && name != "ib")) {
    return std::nullopt;
  }
  return std::pow(name == "b" ? 1000 : 1024, prefix + 1);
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
  text = FromAbsl(absl::StripAsciiWhitespace(ToAbsl(text)));
  double count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  const std::optional<double> unit =
      UnitSize(absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text))));
  if (!unit) return std::nullopt;
  const double bytes = count * *unit;
  if (!(bytes >= 0 && bytes < 0x1p62)) return std::nullopt;
  return static_cast<int64_t>(bytes);
}

}  // namespace ferry
