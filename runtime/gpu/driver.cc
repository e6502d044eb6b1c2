#include "ferry/runtime/gpu/driver.h"

#include <array>

#include "ferry/support/strings.h"

namespace ferry::gpu {

absl::Status Driver::Attach(Platform platform, int ordinal) {
  int count = 0;
  absl::Status started = CallWithoutContext(api_.init, 0);
  if (started.ok()) started = CallWithoutContext(api_.device_count, &count);
  if (!started.ok()) {
    return absl::NotFoundError(
        Cat("the ", Spelling(platform), " platform found no usable GPU: ", started.message()));
  }
  if (ordinal < 0 || ordinal >= count) {
    return absl::NotFoundError(Cat("there is no device ", ordinal, ": the ", Spelling(platform),
                                   " platform found ", count, count == 1 ? " GPU" : " GPUs"));
  }
  FERRY_RETURN_IF_ERROR(CallWithoutContext(api_.device_get, &device_, ordinal));
  std::array<char, 256> name = {};
  FERRY_RETURN_IF_ERROR(
      CallWithoutContext(api_.device_name, name.data(), name.size() - 1, device_));
  capabilities_.description = {.platform = platform, .name = name.data()};
  return absl::OkStatus();
}

absl::Status Driver::Error(const char* symbol, Result result) const {
  const absl::StatusCode code = result == Result::kOutOfMemory
                                    ? absl::StatusCode::kResourceExhausted
                                    : absl::StatusCode::kInternal;
  return {code, Cat(symbol, " failed with ", Explain(result))};
}

}  // namespace ferry::gpu
