#include "ferry/runtime/platforms/gpu/driver.h"

#include <array>

#include "ferry/support/strings.h"

namespace ferry::gpu {

absl::Status Driver::Attach(Platform platform, int ordinal) {
  int count = 0;
  const char* symbol = api_.init.symbol;
  Result result = api_.init.function(0);
  if (result == Result::kSuccess) {
    symbol = api_.device_count.symbol;
    result = api_.device_count.function(&count);
  }
  if (result != Result::kSuccess) {
    const bool is_absent =
        result == Result::kNoDevice ||
        result == (platform == Platform::kCuda ? Result::kStubLibrary : Result::kInvalidDevice);
    return {is_absent ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition,
            Cat("the ", Spelling(platform),
                " platform found no usable GPU: ", Error(symbol, result).message())};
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
  return CallWithoutContext(api_.driver_version, &capabilities_.description.driver_version);
}

absl::Status Driver::WhileCurrent(absl::FunctionRef<absl::Status()> work) const {
  FERRY_ASSIGN_OR_RETURN(const Context before, GetContext());
  if (before == context_) return work();
  FERRY_RETURN_IF_ERROR(SetContext(context_));
  absl::Status status = work();
  status.Update(SetContext(before));
  return status;
}

absl::Status Driver::Error(const char* symbol, Result result) const {
  ForgetError();
  const absl::StatusCode code = result == Result::kOutOfMemory
                                    ? absl::StatusCode::kResourceExhausted
                                    : absl::StatusCode::kInternal;
  return {code, Cat(symbol, " failed with ", Explain(result))};
}

}  // namespace ferry::gpu
