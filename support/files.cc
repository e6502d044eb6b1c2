#include "ferry/support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

absl::Status FileError(std::string_view action, const std::string& path, int error) {
  const std::string message =
      Cat("cannot ", action, " '", path, "': ", std::generic_category().message(error));
  return error == ENOENT ? absl::NotFoundError(message) : absl::FailedPreconditionError(message);
}

// The functions below return 0 or an errno value.

int ReadAll(int file, std::string& contents) {
  std::array<char, 1 << 16> block;
  while (true) {
    const ssize_t count = read(file, block.data(), block.size());
    if (count == 0) return 0;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) contents.append(block.data(), count);
  }
}

int ReadPath(const std::string& path, std::string& contents) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const int error = ReadAll(file, contents);
  close(file);
  return error;
}

int WriteAll(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = write(file, contents.data(), contents.size());
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) contents.remove_prefix(count);
  }
  return 0;
}

int WriteAndClose(int file, std::string_view contents) {
  if (file < 0) return errno;
  const int error = WriteAll(file, contents);
  return close(file) != 0 && error == 0 ? errno : error;
}

// Keeps Ctrl-C from ending this thread while a temporary file exists.
class DeferredInterrupts {
 public:
  DeferredInterrupts() {
    sigset_t interrupts;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &interrupts, &previous_);
  }
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

int Replace(const std::filesystem::path& path, std::string_view contents, mode_t mode) {
  static std::atomic<int> count = 0;
  const std::filesystem::path temporary =
      path.parent_path() / Cat(".ferry-", getpid(), "-", count++, ".tmp");
  const DeferredInterrupts deferred;
  int error = WriteAndClose(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode),
                            contents);
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return error;
}

int WritePath(const std::string& path, std::string_view contents) {
  struct stat existing;
  if (stat(path.c_str(), &existing) != 0) return Replace(path, contents, 0666);
  if (!S_ISREG(existing.st_mode)) {
    return WriteAndClose(open(path.c_str(), O_WRONLY | O_CLOEXEC), contents);
  }
  // A symbolic link stays one, and the file keeps its permissions.
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? error.value() : Replace(target, contents, existing.st_mode & 0777);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  std::string contents;
  const int error = path == "-" ? ReadAll(STDIN_FILENO, contents) : ReadPath(path, contents);
  if (error != 0) return FileError("read", path, error);
  return contents;
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  const int error = path == "-" ? WriteAll(STDOUT_FILENO, contents) : WritePath(path, contents);
  return error == 0 ? absl::OkStatus() : FileError("write", path, error);
}

}  // namespace ferry
