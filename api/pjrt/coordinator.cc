#include "ferry/api/pjrt/coordinator.h"

#include <atomic>

#include "ferry/api/pjrt/serving.h"
#include "ferry/support/strings.h"

namespace ferry::pjrt {
namespace {

using Value = absl::StatusOr<std::optional<std::string>>;

constexpr std::chrono::seconds kTimeToAnswer(10);
constexpr const char* kPrefix = "ferry/";

// NOLINTNEXTLINE(*-avoid-non-const-global-variables): the API wants a pointer to a variable.
PJRT_CallbackError make_error = [](PJRT_Error_Code code, const char* message, size_t size) {
  return ToError({static_cast<absl::StatusCode>(code), {message, size}});
};

absl::Status Take(PJRT_Error* error) {
  return error != nullptr ? std::unique_ptr<PJRT_Error>(error)->status : absl::OkStatus();
}

template <typename Args>
Value Fetch(PJRT_Error* (*call)(Args*), Args args, const std::string& key) {
  const std::string full = kPrefix + key;
  Give(full, args.key, args.key_size);
  args.callback_error = &make_error;
  const absl::Status status = Take(call(&args));
  if (absl::IsNotFound(status) || absl::IsDeadlineExceeded(status)) return std::nullopt;
  FERRY_RETURN_IF_ERROR(status);
  std::string value(args.value, args.value_size);
  args.value_deleter_callback(args.value);
  return value;
}

class Coordinator final : public KeyValueStore {
 public:
  explicit Coordinator(const PJRT_Client_Create_Args& args) : jax_(args) {}

  absl::Status Set(const std::string& key, const std::string& value) override {
    FERRY_RETURN_IF_ERROR(CheckAlive());
    const std::string full = kPrefix + key;
    PJRT_KeyValuePutCallback_Args args = {.struct_size = PJRT_KeyValuePutCallback_Args_STRUCT_SIZE,
                                          .callback_error = &make_error,
                                          .user_arg = jax_.kv_put_user_arg};
    Give(full, args.key, args.key_size);
    Give(value, args.value, args.value_size);
    return Take(jax_.kv_put_callback(&args));
  }

  Value Get(const std::string& key, std::chrono::milliseconds patience) override {
    if (patience.count() > 0) {
      Value value = Await(key, patience);
      if (key == IntroductionKey(0) && value.ok() && value->has_value()) has_met_process_0_ = true;
      return value;
    }
    FERRY_RETURN_IF_ERROR(CheckAlive());
    return Fetch(jax_.kv_try_get_callback,
                 {.struct_size = PJRT_KeyValueTryGetCallback_Args_STRUCT_SIZE,
                  .user_arg = jax_.kv_try_get_user_arg},
                 key);
  }

 private:
  Value Await(const std::string& key, std::chrono::milliseconds patience) const {
    return Fetch(jax_.kv_get_callback,
                 {.struct_size = PJRT_KeyValueGetCallback_Args_STRUCT_SIZE,
                  .timeout_in_ms = static_cast<int>(patience.count()),
                  .user_arg = jax_.kv_get_user_arg},
                 key);
  }

  // The other calls have no timeout, and would wait for a process that has been stopped.
  absl::Status CheckAlive() const {
    if (!has_met_process_0_) return absl::OkStatus();
    FERRY_ASSIGN_OR_RETURN(const std::optional<std::string> value,
                           Await(IntroductionKey(0), kTimeToAnswer));
    return value ? absl::OkStatus() : absl::UnavailableError("its store does not answer");
  }

  const PJRT_Client_Create_Args jax_;
  std::atomic<bool> has_met_process_0_ = false;
};

}  // namespace

std::shared_ptr<KeyValueStore> CoordinatorStore(const PJRT_Client_Create_Args& args) {
  return args.kv_get_callback != nullptr ? std::make_shared<Coordinator>(args) : nullptr;
}

std::string IntroductionKey(int process) { return Cat("process/", process); }

}  // namespace ferry::pjrt
