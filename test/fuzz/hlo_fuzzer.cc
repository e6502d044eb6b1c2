// No text may crash the parser or the verifiers, and what they accept prints to a fixed point.

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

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

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Changing bytes mostly breaks the syntax, so half of the time this changes a whole number instead,
// which reaches the verifier.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::array kNumbers = {"",
                                   "0",
                                   "1",
                                   "2",
                                   "3",
                                   "-1",
                                   "0,1",
                                   "4294967296",
                                   "281474976710656",
                                   "9223372036854775807",
                                   "-9223372036854775808"};
  std::mt19937 random(seed);
  std::string text(data, data + size);
  const size_t start = text.find_first_of(kDigits, random() % (size + 1));
  if (start == std::string::npos || random() % 2 == 0)
    return LLVMFuzzerMutate(data, size, max_size);
  text.replace(start, text.find_first_not_of(kDigits, start) - start,
               kNumbers[random() % kNumbers.size()]);
  return text.copy(reinterpret_cast<char*>(data), max_size);
}
