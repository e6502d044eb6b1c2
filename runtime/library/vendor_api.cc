#include "ferry/runtime/library/vendor_api.h"

#include "ferry/support/strings.h"

namespace ferry::vendor {

absl::Status Check(Code code, std::string_view call) {
  return code == 0 ? absl::OkStatus()
                   : absl::InternalError(Cat(call, " failed with status ", code));
}

}  // namespace ferry::vendor
