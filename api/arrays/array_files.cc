#include "ferry/api/arrays/array_files.h"

#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "ferry/api/arrays/shards.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/files.h"
#include "ferry/support/mapped_file.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

absl::StatusOr<ArrayEntries> ListByName(const std::filesystem::path& path, std::string_view bytes) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (extension == ".npy") return ListNpy(bytes, path.stem());
  return extension == ".safetensors" ? ListSafetensors(bytes) : ListNpz(bytes);
}

// The entry keeps the file, and gives back its pages after each read.
void Attach(ArrayEntry& entry, const std::shared_ptr<const MappedFile>& file,
            const absl::StatusOr<std::shared_ptr<DiskFile>>& on_disk) {
  entry.read = [file, read = std::move(entry.read)](const Shape& shape) -> absl::StatusOr<Literal> {
    FERRY_ASSIGN_OR_RETURN(Literal array, read(shape));
    FERRY_RETURN_IF_ERROR(file->Forget());
    return array;
  };
  entry.read_part = [file, read = std::move(entry.read_part)](int64_t offset,
                                                              absl::Span<std::byte> bytes) {
    FERRY_RETURN_IF_ERROR(read(offset, bytes));
    return file->Forget();
  };
  if (entry.data == nullptr || !file->is_mapped()) return;
  entry.in_file = [on_disk, offset = entry.data - file->bytes().data(),
                   size = entry.data_bytes]() -> absl::StatusOr<DiskArrayPtr> {
    FERRY_RETURN_IF_ERROR(on_disk.status());
    return DiskArray::InFile(*on_disk, offset, static_cast<int64_t>(size));
  };
}

absl::StatusOr<ArrayEntries> ListFile(const std::string& path, bool is_safetensors) {
  FERRY_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  absl::StatusOr<ArrayEntries> entries =
      is_safetensors ? ListSafetensors(file->bytes()) : ListByName(path, file->bytes());
  FERRY_RETURN_IF_ERROR(WithContext(path, entries.status()));
  FERRY_RETURN_IF_ERROR(file->Forget());
  const auto on_disk = file->is_mapped() ? DiskFile::Open(path) : nullptr;
  for (ArrayEntry& entry : *entries) {
    entry.file = path;
    Attach(entry, file, on_disk);
  }
  return entries;
}

absl::StatusOr<ArrayEntries> List(const std::string& given, bool is_safetensors = false) {
  const std::string path = given.starts_with('~') ? AbsolutePath(given) : given;
  if (!NamesShards(path)) return ListFile(path, is_safetensors);
  FERRY_ASSIGN_OR_RETURN(auto shards, FindShards(path));
  ArrayEntries all;
  for (auto& [shard, listed] : shards) {
    FERRY_ASSIGN_OR_RETURN(ArrayEntries entries, ListFile(shard, /*is_safetensors=*/true));
    const bool takes_all = listed.empty();
    for (ArrayEntry& entry : entries) {
      if (takes_all || listed.erase(entry.key) > 0) all.push_back(std::move(entry));
    }
    if (!listed.empty()) {
      return absl::InvalidArgumentError(
          Cat(shard, " lacks '", *listed.begin(), "', which its index lists"));
    }
  }
  return all;
}

absl::StatusOr<ArrayEntries> ListAll(absl::Span<const std::string> paths, InstructionSpan values) {
  ArrayEntries entries;
  // From the last, since an archive that has every argument replaces the files before it.
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    FERRY_ASSIGN_OR_RETURN(ArrayEntries listed, List(*path));
    for (ArrayEntry& entry : listed) {
      if (paths.size() == 1 && entry.file == *path) entry.file = "";
    }
    entries.insert(entries.begin(), listed.begin(), listed.end());
    if (path == paths.rbegin() && IsNumberedInFull(entries, values)) break;
  }
  return entries;
}

// Names a lone file in the error. With several, each entry has named its own.
template <typename Matched>
absl::StatusOr<Matched> InFiles(absl::Span<const std::string> paths,
                                absl::StatusOr<Matched> matched) {
  if (paths.size() == 1) FERRY_RETURN_IF_ERROR(WithContext(paths[0], matched.status()));
  return matched;
}

}  // namespace

absl::StatusOr<MatchedArrays> ReadArrayFiles(absl::Span<const std::string> paths,
                                             InstructionSpan values) {
  FERRY_ASSIGN_OR_RETURN(const ArrayEntries entries, ListAll(paths, values));
  return InFiles(paths, MatchArrays(entries, values));
}

absl::StatusOr<MatchedSources> OpenArrayFiles(absl::Span<const std::string> paths,
                                              InstructionSpan values) {
  FERRY_ASSIGN_OR_RETURN(const ArrayEntries entries, ListAll(paths, values));
  return InFiles(paths, MatchSources(entries, values));
}

absl::StatusOr<std::map<std::string, Buffer>> OpenSafetensors(
    const std::shared_ptr<Executor>& executor, const std::string& path) {
  FERRY_ASSIGN_OR_RETURN(const ArrayEntries entries, List(path, /*is_safetensors=*/true));
  std::map<std::string, Buffer> buffers;
  for (const ArrayEntry& entry : entries) {
    const std::string name = Cat(entry.file, ": '", entry.key, "'");
    const std::optional<Shape> shape = ShapeOf(entry.stored);
    if (!shape || IsPacked(shape->type())) {
      return absl::UnimplementedError(
          Cat(name, " is ", Describe(entry.stored), ", which Ferry has no array for"));
    }
    if (!entry.in_file) return absl::InvalidArgumentError(Cat(name, " is not in a regular file"));
    FERRY_ASSIGN_OR_RETURN(DiskArrayPtr array, entry.in_file());
    absl::StatusOr<Buffer> buffer = Buffer::OnDisk(executor, *shape, std::move(array));
    FERRY_RETURN_IF_ERROR(WithContext(name, buffer.status()));
    if (!buffers.emplace(entry.key, *std::move(buffer)).second) {
      return absl::InvalidArgumentError(Cat(name, " is in another file too"));
    }
  }
  return buffers;
}

absl::StatusOr<Buffer> StackOnDisk(absl::Span<const Buffer> layers) {
  if (layers.empty()) return absl::InvalidArgumentError("there are no arrays to stack");
  const Shape& first = layers[0].shape();
  std::vector<DiskArrayPtr> parts;
  for (const Buffer& layer : layers) {
    if (!SameIgnoringLayout(layer.shape(), first)) {
      return absl::InvalidArgumentError(Cat("array ", parts.size(), " is ",
                                            layer.shape().ToStringWithoutLayout(),
                                            ", but the first is ", first.ToStringWithoutLayout()));
    }
    FERRY_RETURN_IF_ERROR(layer.ready()->Await());
    if (!layer.shape().on_disk()) {
      return absl::InvalidArgumentError(Cat("array ", parts.size(), " is not on the disk"));
    }
    parts.push_back(layer.disk_array());
  }
  Dims dims = first.dims();
  dims.insert(dims.begin(), std::ssize(layers));
  return Buffer::OnDisk(layers[0].executor(), first.WithDims(dims),
                        DiskArray::Join(std::move(parts)));
}

}  // namespace ferry
