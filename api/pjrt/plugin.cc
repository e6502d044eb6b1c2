// The plugin's entry point, with errors and events.

#include <cstddef>
#include <cstring>
#include <utility>

#include "ferry/api/pjrt/python_side.h"
#include "ferry/api/pjrt/serving.h"
#include "ferry/support/strings.h"

namespace ferry::pjrt {
namespace {

constexpr size_t kFirstFunction = offsetof(PJRT_Api, PJRT_Error_Destroy);
constexpr size_t kFunctionCount = (PJRT_Api_STRUCT_SIZE - kFirstFunction) / sizeof(void (*)());

template <size_t kNumber>
PJRT_Error* Refuse(void* /*args*/) {
  return ToError(absl::UnimplementedError(
      Cat("Ferry does not implement function ", kNumber, " of the PJRT C API")));
}

// jaxlib calls any function of the table without looking whether it is there.
template <size_t... kNumbers>
void RefuseAll(PJRT_Api& api, std::index_sequence<kNumbers...> /*numbers*/) {
  static constexpr std::array kRefusals = {Refuse<kNumbers>...};
  std::memcpy(reinterpret_cast<std::byte*>(&api) + kFirstFunction,
              static_cast<const void*>(kRefusals.data()), sizeof(kRefusals));
}

void ServeErrors(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) { delete args->error; };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    Give(FromAbsl(args->error->status.message()), args->message, args->message_size);
  };
  Serve(api.PJRT_Error_GetCode,
        [](auto& args) { args.code = static_cast<PJRT_Error_Code>(args.error->status.code()); });
}

void ServeEvents(PJRT_Api& api) {
  Serve(api.PJRT_Event_Destroy, [](auto& args) { delete args.event; });
  Serve(api.PJRT_Event_IsReady,
        [](auto& args) { args.is_ready = args.event->completion->is_ready(); });
  Serve(api.PJRT_Event_Error, [](auto& args) { return args.event->completion->Await(); });
  Serve(api.PJRT_Event_Await, [](auto& args) { return args.event->completion->Await(); });
  Serve(api.PJRT_Event_OnReady, [](auto& args) {
    // The callback may destroy the event.
    const std::shared_ptr<Completion> completion = args.event->completion;
    completion->OnReady([callback = args.callback, user = args.user_arg](const absl::Status& it) {
      callback(ToError(it), user);
    });
  });
  Serve(api.PJRT_Event_Create,
        [](auto& args) { args.event = new PJRT_Event{std::make_shared<Completion>()}; });
  Serve(api.PJRT_Event_Set, [](auto& args) {
    const std::shared_ptr<Completion> completion = args.event->completion;
    completion->Set({static_cast<absl::StatusCode>(args.error_code),
                     {args.error_message, args.error_message_size}});
  });
}

void GiveAttributes(PJRT_Plugin_Attributes_Args& args) {
  // jaxlib writes programs in this version, and it is jaxlib that reads them again.
  static PJRT_NamedValue version = [] {
    PJRT_NamedValue value = {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                             .type = PJRT_NamedValue_kInt64List};
    Give("stablehlo_current_version", value.name, value.name_size);
    GiveList(StablehloVersion(), value.int64_array_value, value.value_size);
    return value;
  }();
  args.attributes = &version;
  args.num_attributes = 1;
}

PJRT_Api MakeApi() {
  PJRT_Api api = {.struct_size = PJRT_Api_STRUCT_SIZE,
                  .pjrt_api_version = {.struct_size = PJRT_Api_Version_STRUCT_SIZE,
                                       .major_version = PJRT_API_MAJOR,
                                       .minor_version = PJRT_API_MINOR}};
  RefuseAll(api, std::make_index_sequence<kFunctionCount>());
  Serve(api.PJRT_Plugin_Initialize, [](auto& /*args*/) {});
  Serve(api.PJRT_Plugin_Attributes, [](auto& args) { GiveAttributes(args); });
  ServeErrors(api);
  ServeEvents(api);
  ServeClients(api);
  ServeBuffers(api);
  ServeExecutables(api);
  return api;
}

}  // namespace
}  // namespace ferry::pjrt

extern "C" const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = ferry::pjrt::MakeApi();
  return &api;
}
