#include "ferry/api/search/refusal.h"

#include "ferry/ir/diagnostics.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {

std::string ExactSize(int64_t bytes) { return Cat(bytes, " bytes (", FormatByteSize(bytes), ")"); }

absl::Status DoesNotFit(const Module& module, std::string_view space, int64_t limit, int64_t least,
                        std::string_view notes) {
  const std::string message =
      Cat("the program does not fit in ", FormatByteSize(limit), " of ", space,
          " memory; the smallest limit that Ferry can meet is ", ExactSize(least));
  return absl::ResourceExhaustedError(
      Cat(FormatDiagnostic(module.source(), {}, "error", message), "\n", notes));
}

}  // namespace ferry
