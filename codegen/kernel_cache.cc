#include "ferry/codegen/kernel_cache.h"

#include <link.h>

#include <filesystem>
#include <span>

#include "ferry/support/files.h"
#include "ferry/support/strings.h"
#include "llvm-c/Core.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

namespace ferry {
namespace {

std::string Digest(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bytes)), /*LowerCase=*/true);
}

// The ELF notes, among them the linker's build id, of the loaded file that holds `function`.
std::string NotesOfFileWith(const void* function) {
  struct Search {
    uintptr_t address;
    std::string notes;
  } search{reinterpret_cast<uintptr_t>(function), {}};
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t, void* opaque) {
        auto& [address, notes] = *static_cast<Search*>(opaque);
        bool found = false;
        notes.clear();
        for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
          const uintptr_t start = file->dlpi_addr + segment.p_vaddr;
          found |= segment.p_type == PT_LOAD && address - start < segment.p_memsz;
          if (segment.p_type != PT_NOTE) continue;
          notes.append(reinterpret_cast<const char*>(start), segment.p_memsz);
        }
        return found ? 1 : 0;
      },
      &search);
  return search.notes;
}

// An entry is a checksum of the key and the rest, and then two fields for each image: its names,
// and its code. A field is its size, a colon and its bytes.
void AppendField(std::string& out, std::string_view field) {
  Append(out, field.size(), ":", field);
}

std::optional<llvm::StringRef> TakeField(llvm::StringRef& in) {
  size_t size = 0;
  if (in.consumeInteger(10, size) || !in.consume_front(":") || size > in.size())
    return std::nullopt;
  const llvm::StringRef field = in.take_front(size);
  in = in.drop_front(size);
  return field;
}

}  // namespace

KernelCacheEntry::KernelCacheEntry(const std::string& folder, std::string_view key)
    : folder_(folder),
      key_digest_(Digest(Cat(NotesOfFileWith(reinterpret_cast<const void*>(Digest)),
                             NotesOfFileWith(reinterpret_cast<const void*>(LLVMGetVersion)), key))),
      path_(Cat(folder, "/", key_digest_, ".kernels")) {}

std::optional<std::vector<KernelImage>> KernelCacheEntry::Read() const {
  const absl::StatusOr<std::string> file = ReadFile(path_);
  if (!file.ok()) return std::nullopt;
  auto [checksum, rest] = llvm::StringRef(*file).split('\n');
  if (checksum != Digest(key_digest_ + rest.str())) return std::nullopt;
  std::vector<KernelImage> images;
  while (!rest.empty()) {
    const std::optional<llvm::StringRef> names = TakeField(rest);
    const std::optional<llvm::StringRef> code = TakeField(rest);
    if (!names || !code) return std::nullopt;
    KernelImage& image = images.emplace_back();
    for (const llvm::StringRef name : llvm::split(*names, ' ')) image.names.push_back(name.str());
    image.code = code->str();
  }
  return images;
}

absl::Status KernelCacheEntry::Write(const std::vector<KernelImage>& images) const {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) {
    return absl::FailedPreconditionError(
        Cat("cannot make the cache folder '", folder_, "': ", error.message()));
  }
  std::string rest;
  for (const KernelImage& image : images) {
    AppendField(rest, llvm::join(image.names, " "));
    AppendField(rest, image.code);
  }
  return WriteFile(path_, Cat(Digest(key_digest_ + rest), "\n", rest));
}

}  // namespace ferry
