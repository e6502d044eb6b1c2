// A tool that runs out of memory, or passes the limit on file size, says so and exits with 1.
// Linking this file in is enough: it has no header, and sets itself up before main.

#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <new>
#include <string_view>

#include "ferry/support/out_of_memory.h"
#include "ferry/tools/flags.h"

namespace ferry {
namespace {

[[noreturn]] void ExitForWantOfMemory() {
  for (const std::string_view piece : {static_cast<const char*>(program_invocation_short_name),
                                       ": error: ", kOutOfMemoryMessage, "\n"}) {
    if (write(STDERR_FILENO, piece.data(), piece.size()) < 0) break;
  }
  _exit(kExitFailure);
}

// Takes the stack now, since failing to grow it later would end the process without a message.
[[gnu::noinline]] void GrowStack() {
  std::array<volatile char, 1 << 20> frame;
  frame.front() = 0;
}

void Prepare(int /*argc*/, char** argv, char** /*environment*/) {
  if (*program_invocation_short_name == '\0' && argv[0] != nullptr)
    program_invocation_short_name = argv[0];
  std::set_new_handler(ExitForWantOfMemory);
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails with a reason.
  GrowStack();
}

// Before the libraries' constructors, which allocate too.
[[gnu::used, gnu::section(".preinit_array")]] constexpr auto* kPrepare = Prepare;

}  // namespace
}  // namespace ferry
