#include "ferry/runtime/program/file/program_file.h"

#include <zlib.h>

#include <bit>
#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/common.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <cstring>
#include <sstream>
#include <utility>

#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/strings.h"

// Later releases may add types and operations anywhere in their tables, so these go by name.
CEREAL_SPECIALIZE_FOR_ALL_ARCHIVES(ferry::ElementType, cereal::specialization::non_member_load_save)
CEREAL_SPECIALIZE_FOR_ALL_ARCHIVES(ferry::Opcode, cereal::specialization::non_member_load_save)

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): cereal looks these up.
namespace cereal {

using Input = BinaryInputArchive;
using Output = BinaryOutputArchive;

void save(Output& out, const ferry::Dims& dims) { out(std::vector(dims.begin(), dims.end())); }
void load(Input& in, ferry::Dims& dims) {
  std::vector<int64_t> values;
  in(values);
  dims.assign(values.begin(), values.end());
}

void save(Output& out, const std::vector<std::byte>& bytes) {
  out(make_size_tag(size_type{bytes.size()}), binary_data(bytes.data(), bytes.size()));
}
void load(Input& in, std::vector<std::byte>& bytes) {
  size_type size = 0;
  in(make_size_tag(size));
  bytes.resize(size);
  in(binary_data(bytes.data(), bytes.size()));
}

}  // namespace cereal

namespace ferry {
namespace {

// cereal stops by exceptions, which go no further than this file.
template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw cereal::Exception(std::string(result.status().message()));
  return *std::move(result);
}

template <typename T>
T ReadName(cereal::Input& in, std::optional<T> (*parse)(std::string_view)) {
  std::string name;
  in(name);
  const std::optional<T> value = parse(name);
  if (!value) throw cereal::Exception(Cat("'", name, "' is unknown"));
  return *value;
}

}  // namespace

void save(cereal::Output& out, const ElementType& type) { out(std::string(Spelling(type))); }
void load(cereal::Input& in, ElementType& type) { type = ReadName(in, ParseElementType); }
void save(cereal::Output& out, const Opcode& opcode) { out(std::string(Spelling(opcode))); }
void load(cereal::Input& in, Opcode& opcode) { opcode = ReadName(in, ParseOpcode); }

// A program has only leaves, which are row-major.
void save(cereal::Output& out, const Shape& shape) {
  out(shape.type(), shape.dims(), shape.space());
}
void load(cereal::Input& in, Shape& shape) {
  ElementType type = {};
  Dims dims;
  MemorySpace space = {};
  in(type, dims, space);
  shape = Shape(type, dims).WithSpace(space);
}

#define FERRY_FIELDS(Type, ...)                \
  template <typename Archive>                  \
  void serialize(Archive& archive, Type& it) { \
    auto& [__VA_ARGS__] = it;                  \
    archive(__VA_ARGS__);                      \
  }
#include "ferry/runtime/program/file/fields.inc"

template <typename Archive>
void serialize(Archive& archive, KernelImage& image) {
  if (Archive::is_saving::value && image.code.empty()) {
    throw cereal::Exception("some of its kernels are functions of this process, not code");
  }
  archive(image.format, image.names, image.code);
}

template <typename Archive, typename SomeProgram>
void AllButSteps(Archive& archive, SomeProgram& program) {
  auto& [name, target, arguments, results, allocations, kernels, thunks, loop_count, device_note,
         host_note, rehomed_arguments, rehomed_results, spill_directory] = program;
  archive(name, target, arguments, results, allocations, kernels, loop_count, device_note,
          host_note, rehomed_arguments, rehomed_results);
}

void save(cereal::Output& out, const Program& program) {
  AllButSteps(out, program);
  out(OrThrow(ToData(program.thunks)));
}

void load(cereal::Input& in, Program& program) {
  AllButSteps(in, program);
  std::vector<StepData> steps;
  in(steps);
  program.thunks = OrThrow(ToThunks(std::move(steps)));
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

namespace {

static_assert(std::endian::native == std::endian::little);

// As in PNG, the first byte and the line ending show up a transfer that took the file for text.
constexpr std::string_view kSignature = "\211FERRY\r\n";

struct Header {
  std::array<char, kSignature.size()> signature = {};
  uint32_t version = kProgramFormatVersion;
  uint32_t checksum = 0;  // CRC-32 of the rest of the file.
  uint64_t size = 0;      // Of the rest.
};

uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

template <typename... Pieces>
absl::Status Damaged(const Pieces&... pieces) {
  return absl::DataLossError(Cat("the saved executable is damaged: ", pieces...));
}

absl::StatusOr<std::string_view> CheckedContents(std::string_view bytes) {
  if (!IsProgramFile(bytes)) {
    return absl::InvalidArgumentError("this is not an executable that Ferry has saved");
  }
  Header header;
  if (bytes.size() < sizeof(header)) return Damaged("it ends within its header");
  if (!bytes.starts_with(kSignature)) return Damaged("it has been converted as if it were text");
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.version == 0 || header.version > kProgramFormatVersion) {
    return absl::FailedPreconditionError(
        Cat("the saved executable has format version ", header.version,
            ", but this Ferry reads versions 1 to ", kProgramFormatVersion));
  }
  const std::string_view contents = bytes.substr(sizeof(header));
  if (contents.size() != header.size) {
    return Damaged("found ", contents.size(), " bytes after its header, expected ", header.size);
  }
  if (Checksum(contents) != header.checksum) return Damaged("its checksum is wrong");
  return contents;
}

}  // namespace

bool IsProgramFile(std::string_view bytes) {
  return bytes.starts_with(kSignature.substr(0, kSignature.find('\r')));
}

absl::StatusOr<std::string> EncodeProgram(const Program& program, const ProgramNotes& notes) {
  std::ostringstream stream;
  stream << std::string(sizeof(Header), '\0');
  try {
    cereal::Output{stream}(notes, program);
  } catch (const std::exception& error) {
    return absl::UnimplementedError(Cat("cannot save '", program.name, "': ", error.what()));
  }
  std::string bytes = std::move(stream).str();
  const std::string_view contents = std::string_view(bytes).substr(sizeof(Header));
  Header header = {.checksum = Checksum(contents), .size = contents.size()};
  std::ranges::copy(kSignature, header.signature.begin());
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

absl::StatusOr<SavedProgram> DecodeProgram(
    std::string_view bytes,
    absl::FunctionRef<absl::Status(absl::Span<KernelImage>, const ProgramNotes&)> prepare,
    std::string spill_directory) {
  FERRY_ASSIGN_OR_RETURN(const std::string_view contents, CheckedContents(bytes));
  std::istringstream stream{std::string(contents)};
  const auto program = std::make_shared<Program>();
  program->spill_directory = std::move(spill_directory);
  ProgramNotes notes;
  try {
    cereal::Input{stream}(notes, *program);
  } catch (const std::exception& error) {
    return Damaged(error.what());
  }
  FERRY_RETURN_IF_ERROR(prepare(absl::MakeSpan(program->kernels), notes));
  for (const std::shared_ptr<const Program>& callee : HostPrograms(*program)) {
    // Nobody else has seen it yet.
    auto& images = const_cast<std::vector<KernelImage>&>(callee->kernels);
    FERRY_RETURN_IF_ERROR(prepare(absl::MakeSpan(images), notes));
  }
  return SavedProgram{program, std::move(notes)};
}

}  // namespace ferry
