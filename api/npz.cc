#include "ferry/api/npz.h"

#include <zip.h>

#include <array>
#include <deque>
#include <memory>

#include "absl/strings/strip.h"
#include "ferry/api/arrays/array_files.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
using Source = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;
using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using Entry = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;

// 2000-01-01. A fixed time keeps the bytes of an archive the same from run to run.
constexpr time_t kEntryTime = 946'684'800;

std::string EntryName(int64_t number) { return Cat("arr_", number, ".npy"); }

absl::Status ZipError(std::string_view what, zip_error_t* error) {
  return absl::InvalidArgumentError(Cat(what, ": ", zip_error_strerror(error)));
}

// The archive holds a reference of its own to `source`.
absl::StatusOr<Archive> Open(const Source& source, int flags) {
  if (source == nullptr) return absl::ResourceExhaustedError("out of memory for an .npz archive");
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error));
  absl::Status failure = ZipError("not an .npz archive", &error);
  zip_error_fini(&error);
  if (archive == nullptr) return failure;
  zip_source_keep(source.get());
  return archive;
}

using EntryUse = absl::FunctionRef<absl::Status(ReadExactly read, uint64_t size)>;

// With `is_whole`, `use` reads all of the entry, which is then compared with its checksum.
absl::Status UseEntry(zip_t* archive, int64_t index, bool is_whole, EntryUse use) {
  zip_stat_t stat;
  const Entry entry(zip_fopen_index(archive, index, 0));
  if (entry == nullptr || zip_stat_index(archive, index, 0, &stat) != 0) {
    return ZipError("cannot be read", zip_get_error(archive));
  }
  const auto read = [&](absl::Span<std::byte> bytes) {
    while (!bytes.empty()) {
      const zip_int64_t count = zip_fread(entry.get(), bytes.data(), bytes.size());
      if (count == 0) return absl::InvalidArgumentError("is cut short");
      if (count < 0) return ZipError("is damaged", zip_file_get_error(entry.get()));
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  };
  FERRY_RETURN_IF_ERROR(use(read, stat.size));
  // The checksum is compared only on reading past the end.
  if (char extra = 0; is_whole && zip_fread(entry.get(), &extra, 1) != 0) {
    return ZipError("is damaged", zip_file_get_error(entry.get()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Literal>> LeavesOf(absl::StatusOr<MatchedArrays> matched) {
  FERRY_RETURN_IF_ERROR(matched.status());
  return std::move(matched->leaves);
}

// `header` and `array` must outlive the closing of `archive`.
bool AddArray(zip_t* archive, int64_t number, std::string& header, const Literal& array) {
  const auto* data = reinterpret_cast<const zip_uint8_t*>(array.bytes().data());
  const std::array<zip_buffer_fragment_t, 2> parts = {
      {{reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
       {const_cast<zip_uint8_t*>(data), array.bytes().size()}}};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, EntryName(number).c_str(), source, 0);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, kEntryTime, 0) == 0;
}

absl::StatusOr<std::string> Contents(zip_source_t* source) {
  zip_stat_t stat;
  if (zip_source_stat(source, &stat) == 0 && zip_source_open(source) == 0) {
    std::string bytes(stat.size, '\0');
    const bool whole = zip_source_read(source, bytes.data(), bytes.size()) == bytes.size();
    if (zip_source_close(source) == 0 && whole) return bytes;
  }
  return ZipError("cannot write an .npz archive", zip_source_error(source));
}

}  // namespace

absl::StatusOr<ArrayEntries> ListNpz(std::string_view bytes) {
  if (bytes.empty()) return absl::InvalidArgumentError("not an .npz archive: the file is empty");
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  FERRY_ASSIGN_OR_RETURN(const std::shared_ptr<zip_t> archive, Open(source, ZIP_RDONLY));
  ArrayEntries entries(zip_get_num_entries(archive.get(), 0));
  for (int64_t index = 0; index < std::ssize(entries); ++index) {
    ArrayEntry& entry = entries[index];
    const char* name = zip_get_name(archive.get(), index, 0);
    if (name == nullptr) return ZipError("not an .npz archive", zip_get_error(archive.get()));
    entry.key = std::string(absl::StripSuffix(name, ".npy"));
    // A fault shows when the entry is read, where it is known what that is for.
    UseEntry(archive.get(), index, /*is_whole=*/false, [&](ReadExactly read, uint64_t size) {
      FERRY_ASSIGN_OR_RETURN(entry.stored, ReadNpyHeader(read, size));
      return absl::OkStatus();
    }).IgnoreError();
    entry.read = [archive, index](const Shape& expected) -> absl::StatusOr<Literal> {
      absl::StatusOr<Literal> array;
      FERRY_RETURN_IF_ERROR(
          UseEntry(archive.get(), index, /*is_whole=*/true, [&](ReadExactly read, uint64_t size) {
            return (array = ReadNpy(read, size, expected)).status();
          }));
      return array;
    };
  }
  return entries;
}

absl::StatusOr<std::vector<Literal>> ParseArguments(std::string_view npz, const Module& module) {
  FERRY_ASSIGN_OR_RETURN(const ArrayEntries entries, ListNpz(npz));
  return LeavesOf(MatchArrays(entries, module.entry()->parameters()));
}

absl::StatusOr<std::vector<Literal>> ReadArguments(const std::string& path, const Module& module) {
  return LeavesOf(ReadArrayFiles({path}, module.entry()->parameters()));
}

absl::StatusOr<std::vector<Literal>> ReadResults(const std::string& path, const Module& module) {
  return LeavesOf(ReadArrayFiles({path}, {module.entry()->root()}));
}

absl::StatusOr<std::string> SerializeNpz(absl::Span<const Literal> leaves) {
  const Source source(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  FERRY_ASSIGN_OR_RETURN(Archive archive, Open(source, ZIP_TRUNCATE));
  std::deque<std::string> headers;
  bool added = true;
  for (const Literal& leaf : leaves) {
    if (leaf.shape().is_token()) continue;
    std::string& header = headers.emplace_back(NpyHeader(leaf.shape()));
    added = added && AddArray(archive.get(), std::ssize(headers) - 1, header, leaf);
  }
  // libzip writes nothing for an empty archive, which is an end record whose counts are all zero.
  if (headers.empty()) return "PK\5\6" + std::string(18, '\0');
  if (!added || zip_close(archive.get()) != 0) {
    return ZipError("cannot write an .npz archive", zip_get_error(archive.get()));
  }
  std::ignore = archive.release();  // Closing has freed it.
  return Contents(source.get());
}

absl::Status WriteNpz(const std::string& path, absl::Span<const Literal> leaves) {
  FERRY_ASSIGN_OR_RETURN(const std::string npz, SerializeNpz(leaves));
  return WriteFile(path, npz);
}

}  // namespace ferry
