#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace ferry {

// A library loaded at run time. It is never unloaded, since vendors' libraries leave threads and
// exit handlers behind, so its functions stay valid after this object is gone.
//
//   FERRY_ASSIGN_OR_RETURN(auto library, SharedLibrary::Open("cuBLAS", {"libcublas.so.13"}));
//   library.Require("cublasCreate_v2", api.create);
//   library.Require("cublasDestroy_v2", api.destroy);
//   FERRY_RETURN_IF_ERROR(library.status());
class SharedLibrary {
 public:
  // Loads the first of `files` that is in the process already, or else in $LD_LIBRARY_PATH,
  // WheelFolders, the system's folders or VendorFolders, searched in that order.
  // The error, which is NotFound, calls the library `title`.
  static absl::StatusOr<SharedLibrary> Open(std::string_view title,
                                            absl::Span<const std::string_view> files);

  // Null if the library has no such function.
  template <typename Function>
    requires std::is_function_v<Function>
  Function* Find(const char* symbol) const {
    return reinterpret_cast<Function*>(Address(symbol));
  }

  // Sets `function`. If the library lacks it, status() says so.
  template <typename Function>
  void Require(const char* symbol, Function*& function) {
    function = Find<Function>(symbol);
    if (function == nullptr) NoteMissing(symbol);
  }

  // Names every required function that is missing.
  absl::Status status() const;

  std::string path() const;

 private:
  SharedLibrary(void* handle, std::string label) : handle_(handle), label_(std::move(label)) {}

  void* Address(const char* symbol) const;
  void NoteMissing(const char* symbol);

  void* handle_;
  std::string label_;
  std::string missing_;
};

}  // namespace ferry
