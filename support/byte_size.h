// Byte counts as people write and read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ferry {

// "512 B", "1.50 MiB".
std::string FormatByteSize(int64_t bytes);

// A number that is not negative, and perhaps a unit in either case: B, KB to PB (powers of 1000),
// or KiB, Ki or K to PiB, Pi or P (powers of 1024).
std::optional<int64_t> ParseByteSize(std::string_view text);

}  // namespace ferry
