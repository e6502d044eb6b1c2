#include "ferry/support/status.h"

#include <cstdio>
#include <cstdlib>

namespace ferry::internal {

void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: internal error in Ferry: %s does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace ferry::internal
