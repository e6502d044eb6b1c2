#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device_memory.h"
#include "ferry/runtime/disk/disk_file.h"

namespace ferry {

// Bytes that lie in files, in one piece or several.
class DiskArray {
 public:
  struct Piece {
    std::shared_ptr<const DiskFile> file;
    int64_t offset = 0;
    int64_t size = 0;
  };

  // `owner` is dropped with the array.
  DiskArray(std::vector<Piece> pieces, bool is_writable, std::shared_ptr<const void> owner);

  // Bytes of one of the user's files.
  static absl::StatusOr<std::shared_ptr<const DiskArray>> InFile(
      std::shared_ptr<const DiskFile> file, int64_t offset, int64_t size);
  // One after the other, with nothing copied. It cannot be written.
  static std::shared_ptr<const DiskArray> Join(std::vector<std::shared_ptr<const DiskArray>> parts);

  int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  bool is_writable() const { return is_writable_; }
  // Whether it takes no room in a spill directory.
  bool is_in_users_files() const;

  struct Place {
    const DiskFile* file;
    int64_t offset;  // In the file.
    int64_t size;    // To the end of the piece.
  };
  Place PlaceOf(int64_t offset) const;

 private:
  std::vector<Piece> pieces_;
  std::vector<int64_t> ends_;  // Of each piece, in the array.
  bool is_writable_;
  std::shared_ptr<const void> owner_;
};

using DiskArrayPtr = std::shared_ptr<const DiskArray>;

inline DeviceMemory MemoryOf(const DiskArray& array) {
  return {const_cast<DiskArray*>(&array), array.size(), MemorySpace::kDisk};
}

}  // namespace ferry
