// How the API's table is filled in.
#pragma once

#include <pmmintrin.h>

#include <string_view>
#include <type_traits>

#include "ferry/api/pjrt/objects.h"
#include "ferry/support/out_of_memory.h"

namespace ferry::pjrt {

inline PJRT_Error* ToError(absl::Status status) {
  return status.ok() ? nullptr : new PJRT_Error{std::move(status)};
}

// jaxlib calls from threads that flush subnormal numbers to zero. That would change constants, and
// pass on to every thread that Ferry starts from there.
class ExactArithmetic {
 public:
  ExactArithmetic() { _mm_setcsr(callers_ & ~(_MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON)); }
  ExactArithmetic(const ExactArithmetic&) = delete;
  ExactArithmetic& operator=(const ExactArithmetic&) = delete;
  ~ExactArithmetic() { _mm_setcsr(callers_); }

 private:
  const unsigned callers_ = _mm_getcsr();
};

// `body` takes the call's arguments by reference, and gives a status or nothing.
template <typename Args, typename Body>
void Serve(PJRT_Error* (*&function)(Args*), Body /*body*/) {
  function = [](Args* args) -> PJRT_Error* {
    const ExactArithmetic exact;
    return ToError(CatchingOutOfMemory([args] {
      if constexpr (std::is_void_v<decltype(Body()(*args))>) {
        Body()(*args);
        return absl::OkStatus();
      } else {
        return Body()(*args);
      }
    }));
  };
}

// These two fill in a pointer and a size of the API's. They copy nothing.
inline void Give(std::string_view text, const char*& data, size_t& size) {
  data = text.data();
  size = text.size();
}

template <typename List, typename T>
void GiveList(List& list, T*& data, size_t& size) {
  data = list.data();
  size = list.size();
}

void ServeClients(PJRT_Api& api);
void ServeBuffers(PJRT_Api& api);
void ServeExecutables(PJRT_Api& api);

}  // namespace ferry::pjrt
