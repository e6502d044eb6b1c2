// No text may crash the parser or the verifiers, and what they accept prints to a fixed point.

#include <cstddef>
#include <cstdint>
#include <string>

#include "ferry/ir/parser.h"
#include "ferry/ir/printer.h"
#include "ferry/ir/verifier.h"
#include "ferry/support/status.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto module = ferry::ParseModule({"input", std::string(data, data + size)});
  if (!module.ok() || !ferry::Verify(**module).ok()) return 0;
  ferry::VerifyMemorySpaces(**module).IgnoreError();
  ferry::VerifySingleDevice(**module).IgnoreError();

  const std::string printed = ferry::Print(**module);
  const auto again = ferry::ParseModule({"printed", printed});
  FERRY_CHECK(again.ok());
  FERRY_CHECK(ferry::Verify(**again).ok());
  FERRY_CHECK(ferry::Print(**again) == printed);
  FERRY_CHECK(ferry::Fingerprint(*(*again)->entry()->root()) ==
              ferry::Fingerprint(*(*module)->entry()->root()));
  return 0;
}
