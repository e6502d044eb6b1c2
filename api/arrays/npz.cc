#include "ferry/api/arrays/npz.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <memory>

#include "absl/strings/strip.h"
#include "ferry/api/arrays/array_files.h"
#include "ferry/support/files.h"
#include "ferry/support/out_of_memory.h"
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
absl::StatusOr<Archive> Open(const Source& source, int flags,
                             std::string_view what = "not an .npz archive") {
  if (source == nullptr) return absl::ResourceExhaustedError("out of memory for an .npz archive");
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error));
  absl::Status failure = ZipError(what, &error);
  zip_error_fini(&error);
  if (archive == nullptr) return failure;
  zip_source_keep(source.get());
  return archive;
}

// Reads one entry of an archive, from its start.
class EntryReader {
 public:
  absl::Status Open(zip_t* archive, int64_t index) {
    zip_stat_t stat;
    entry_.reset(zip_fopen_index(archive, index, 0));
    if (entry_ == nullptr || zip_stat_index(archive, index, 0, &stat) != 0) {
      return ZipError("cannot be read", zip_get_error(archive));
    }
    left_ = stat.size;
    return absl::OkStatus();
  }

  uint64_t left() const { return left_; }

  absl::Status Read(absl::Span<std::byte> bytes) {
    while (!bytes.empty()) {
      const zip_int64_t count = zip_fread(entry_.get(), bytes.data(), bytes.size());
      if (count == 0) return absl::InvalidArgumentError("is cut short");
      if (count < 0) return ZipError("is damaged", zip_file_get_error(entry_.get()));
      bytes.remove_prefix(count);
      left_ -= count;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<StoredArray> ReadHeader() {
    uint64_t size = left_;
    return ReadNpyHeader([this](absl::Span<std::byte> bytes) { return Read(bytes); }, size);
  }

  // The checksum is compared only on reading past the end.
  absl::Status Finish() {
    char extra = 0;
    return zip_fread(entry_.get(), &extra, 1) == 0
               ? absl::OkStatus()
               : ZipError("is damaged", zip_file_get_error(entry_.get()));
  }

 private:
  Entry entry_;
  uint64_t left_ = 0;
};

PartReader PartsOfEntry(const std::shared_ptr<zip_t>& archive, int64_t index) {
  struct State {
    std::shared_ptr<zip_t> archive;
    EntryReader reader;
  };
  return [state = std::make_shared<State>(State{archive}), index](
             int64_t offset, absl::Span<std::byte> bytes) -> absl::Status {
    EntryReader& reader = state->reader;
    if (offset == 0) {
      FERRY_RETURN_IF_ERROR(reader.Open(state->archive.get(), index));
      FERRY_RETURN_IF_ERROR(reader.ReadHeader().status());
    }
    FERRY_RETURN_IF_ERROR(reader.Read(bytes));
    return reader.left() > 0 ? absl::OkStatus() : reader.Finish();
  };
}

absl::StatusOr<std::vector<Literal>> LeavesOf(absl::StatusOr<MatchedArrays> matched) {
  FERRY_RETURN_IF_ERROR(matched.status());
  return std::move(matched->leaves);
}

// Gives libzip an .npy file, with one part of its array in memory at a time.
class NpyStream {
 public:
  explicit NpyStream(const ArraySource& array) : array_(array), header_(NpyHeader(array.shape)) {}

  const absl::Status& status() const { return status_; }

  static zip_int64_t Serve(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& it = *static_cast<NpyStream*>(self);
    switch (command) {
      case ZIP_SOURCE_OPEN:
        it.left_ = {reinterpret_cast<const std::byte*>(it.header_.data()), it.header_.size()};
        it.offset_ = 0;
        return 0;
      case ZIP_SOURCE_READ:
        return it.Read(data, size);
      case ZIP_SOURCE_CLOSE:
        it.part_ = Literal();
        return 0;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = it.header_.size() + it.data_bytes();
        static_cast<zip_stat_t*>(data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_ERROR:
        std::ranges::copy(std::array{ZIP_ER_READ, 0}, static_cast<int*>(data));
        return 2 * sizeof(int);
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      default:
        return 0;
    }
  }

 private:
  int64_t data_bytes() const {
    return array_.shape.element_count() * ByteWidth(array_.shape.type());
  }

  zip_int64_t Read(void* data, size_t size) {
    // No exception may pass through libzip.
    if (left_.empty() && offset_ < data_bytes())
      status_ = CatchingOutOfMemory([this] { return ReadPart(); });
    if (!status_.ok()) return -1;
    size = std::min(size, left_.size());
    std::copy_n(left_.data(), size, static_cast<std::byte*>(data));
    left_.remove_prefix(size);
    return static_cast<zip_int64_t>(size);
  }

  absl::Status ReadPart() {
    if (array_.read_part) {
      part_ = Literal(Shape(ElementType::kU8, {std::min(kArrayPartBytes, data_bytes() - offset_)}));
      FERRY_RETURN_IF_ERROR(array_.read_part(offset_, part_.mutable_bytes()));
    } else {
      FERRY_ASSIGN_OR_RETURN(part_, array_.read());
    }
    left_ = part_.bytes();
    offset_ += std::ssize(left_);
    return absl::OkStatus();
  }

  const ArraySource& array_;
  const std::string header_;
  Literal part_;
  absl::Span<const std::byte> left_;
  int64_t offset_ = 0;
  absl::Status status_;
};

// Adds the arrays, and closes the archive.
absl::Status Fill(Archive opened, absl::Span<const ArraySource> leaves, std::string_view failure) {
  std::deque<NpyStream> streams;
  Archive archive = std::move(opened);  // Destroyed before the streams that it reads.
  bool added = true;
  for (const ArraySource& leaf : leaves) {
    if (leaf.shape.is_token() || !added) continue;
    const std::string name = EntryName(std::ssize(streams));
    zip_source_t* source =
        zip_source_function(archive.get(), NpyStream::Serve, &streams.emplace_back(leaf));
    const zip_int64_t index =
        source != nullptr ? zip_file_add(archive.get(), name.c_str(), source, 0) : -1;
    if (index < 0) zip_source_free(source);
    added = index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_mtime(archive.get(), index, kEntryTime, 0) == 0;
  }
  if (added && zip_close(archive.get()) == 0) {
    std::ignore = archive.release();  // Closing has freed it.
    return absl::OkStatus();
  }
  for (const NpyStream& stream : streams) FERRY_RETURN_IF_ERROR(stream.status());
  return ZipError(failure, zip_get_error(archive.get()));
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
    if (EntryReader reader; reader.Open(archive.get(), index).ok()) {
      entry.stored = reader.ReadHeader().value_or(StoredArray());
      entry.data_bytes = reader.left();
    }
    entry.read_part = PartsOfEntry(archive, index);
    entry.read = [archive, index](const Shape& expected) -> absl::StatusOr<Literal> {
      EntryReader reader;
      FERRY_RETURN_IF_ERROR(reader.Open(archive.get(), index));
      const auto read = [&](absl::Span<std::byte> bytes) { return reader.Read(bytes); };
      FERRY_ASSIGN_OR_RETURN(Literal array, ReadNpy(read, reader.left(), expected));
      FERRY_RETURN_IF_ERROR(reader.Finish());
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
  // libzip writes nothing for an empty archive, which is an end record whose counts are all zero.
  if (std::ranges::all_of(leaves, &Shape::is_token, &Literal::shape))
    return "PK\5\6" + std::string(18, '\0');
  const Source source(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  FERRY_ASSIGN_OR_RETURN(Archive archive, Open(source, ZIP_TRUNCATE));
  std::vector<ArraySource> sources;
  for (const Literal& leaf : leaves) sources.push_back(SourceOf(leaf));
  FERRY_RETURN_IF_ERROR(Fill(std::move(archive), sources, "cannot write an .npz archive"));
  return Contents(source.get());
}

absl::Status StreamNpz(const std::string& path, absl::Span<const ArraySource> leaves) {
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  // An archive is not written in order, so a pipe gets it from memory.
  if (path == "-" || error || std::filesystem::is_other(target, error) ||
      std::ranges::all_of(leaves, &Shape::is_token, &ArraySource::shape)) {
    FERRY_ASSIGN_OR_RETURN(const std::vector<Literal> literals, ReadAll(leaves));
    return WriteNpz(path, literals);
  }
  const std::string failure = Cat("cannot write '", path, "'");
  const Source source(zip_source_file_create(target.c_str(), 0, -1, nullptr));
  absl::StatusOr<Archive> archive = Open(source, ZIP_CREATE | ZIP_TRUNCATE, failure);
  FERRY_RETURN_IF_ERROR(archive.status());
  return Fill(*std::move(archive), leaves, failure);
}

absl::Status WriteNpz(const std::string& path, absl::Span<const Literal> leaves) {
  FERRY_ASSIGN_OR_RETURN(const std::string npz, SerializeNpz(leaves));
  return WriteFile(path, npz);
}

}  // namespace ferry
