// No bytes may crash the reader of .npz archives, and what it accepts survives being written again.

#include <cstddef>
#include <cstdint>
#include <string>

#include "ferry/api/arrays/npz.h"
#include "ferry/ir/parser.h"
#include "ferry/support/status.h"

namespace {

// The archives in npz_seeds hold arguments for this module.
const ferry::Module& Receiver() {
  static const auto module = ferry::ParseModule({"receiver", R"(ENTRY main {
    matrix = f32[2,3] parameter(0)
    ROOT rest = (pred[2], token[], c64[], bf16[0]) parameter(1)
  })"});
  FERRY_CHECK(module.ok());
  return **module;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto leaves = ferry::ParseArguments(std::string(data, data + size), Receiver());
  if (!leaves.ok()) return 0;
  const auto written = ferry::SerializeNpz(*leaves);
  FERRY_CHECK(written.ok());
  const auto again = ferry::ParseArguments(*written, Receiver());
  FERRY_CHECK(again.ok() && *again == *leaves);
  return 0;
}
