#include "ferry/api/optimized_text.h"

#include <zlib.h>

#include <algorithm>

#include "ferry/ir/printer.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// XLA's parser refuses other unknown attributes of a module.
constexpr const char* kAttribute = "frontend_attributes";
constexpr std::string_view kKey = "ferry_optimized=";

std::string SealOf(const Module& module, const CompileOptions& options) {
  // A clone has its computations in an order of its own, and the compiler may be given one.
  const std::string text = Print(*module.Clone());
  return Cat(kKey, "\"", FERRY_VERSION, " ", options.target.name, " x", options.target.core_count,
             options.use_blas ? " blas" : "", options.use_dnn ? " dnn" : "",
             options.exact_f32 ? " exact " : " ",
             absl::Hex(crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size())), "\"");
}

}  // namespace

std::string PrintOptimized(Module& module, const CompileOptions& options) {
  std::vector<RawAttribute>& attributes = module.header().raw_attributes;
  const std::vector<RawAttribute> unsealed = attributes;
  // TakeSeal removes an attribute that it leaves empty, so the checksum must not count one.
  std::erase_if(attributes,
                [](const RawAttribute& it) { return it.name == kAttribute && it.value == "{}"; });
  const std::string seal = SealOf(module, options);
  const auto found = std::ranges::find(attributes, kAttribute, &RawAttribute::name);
  if (found != attributes.end() && found->value.starts_with('{')) {
    found->value.insert(1, seal + ",");
  } else if (found == attributes.end()) {
    attributes.push_back({kAttribute, Cat("{", seal, "}")});
  }
  std::string text = Print(module);
  attributes = unsealed;
  return text;
}

bool TakeSeal(Module& module, const CompileOptions& options) {
  std::vector<RawAttribute>& attributes = module.header().raw_attributes;
  const auto found = std::ranges::find(attributes, kAttribute, &RawAttribute::name);
  if (found == attributes.end() || !found->value.starts_with(Cat("{", kKey))) return false;
  const std::string seal = found->value.substr(1, found->value.find_first_of(",}") - 1);
  found->value.erase(1, seal.size() + 1);
  if (found->value == "{") attributes.erase(found);
  return seal == SealOf(module, options);
}

}  // namespace ferry
