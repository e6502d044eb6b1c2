#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace ferry {

// A file's bytes, which take memory only once they are looked at. What cannot be mapped, such as
// "-" or a pipe, is read whole.
class MappedFile {
 public:
  static absl::StatusOr<std::shared_ptr<const MappedFile>> Open(const std::string& path);

  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  bool is_mapped() const { return mapping_ != nullptr; }
  // Gives back the memory of what has been looked at. The bytes can still be read.
  absl::Status Forget() const;

 private:
  void* mapping_ = nullptr;
  std::string contents_;
  std::string_view bytes_;
};

}  // namespace ferry
