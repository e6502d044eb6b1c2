// Byte counts as people write and read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ferry {

// "512 B", "1.50 MiB".
std::string FormatByteSize(int64_t bytes);

// A non-negative number, optionally followed by B, KiB, MiB, GiB, MB or GB.
std::optional<int64_t> ParseByteSize(std::string_view text);

}  // namespace ferry
