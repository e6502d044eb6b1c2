#include "ferry/support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <optional>
#include <system_error>

#include "ferry/support/environment.h"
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

// Gives `name` to a file that had none while it was written, so that however the process ends, no
// partial file is left. Unset if the file system cannot do that. Sets `deferred` before the file
// gets its name.
std::optional<int> WriteUnnamed(const std::filesystem::path& name, std::string_view contents,
                                mode_t mode, std::optional<DeferredInterrupts>& deferred) {
  const std::filesystem::path folder = name.has_parent_path() ? name.parent_path() : ".";
  const int file = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (file < 0) return std::nullopt;
  std::optional<int> error = WriteAll(file, contents);
  deferred.emplace();
  if (error == 0 && linkat(AT_FDCWD, Cat("/proc/self/fd/", file).c_str(), AT_FDCWD, name.c_str(),
                           AT_SYMLINK_FOLLOW) != 0) {
    error.reset();
  }
  return close(file) != 0 && error == 0 ? errno : error;
}

int Replace(const std::filesystem::path& path, std::string_view contents, mode_t mode) {
  static std::atomic<int> count = 0;
  const std::filesystem::path temporary =
      path.parent_path() / Cat(".ferry-", getpid(), "-", count++, ".tmp");
  std::optional<DeferredInterrupts> deferred;
  std::optional<int> error = WriteUnnamed(temporary, contents, mode, deferred);
  if (!error) {
    deferred.emplace();
    error = WriteAndClose(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode),
                          contents);
  }
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return *error;
}

int WritePath(const std::string& path, std::string_view contents) {
  struct stat existing;
  if (stat(path.c_str(), &existing) != 0) return Replace(path, contents, 0666);
  // Replacing the file behind /dev/stdout would lose all that is printed later.
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat open_file;
    if (fstat(stream, &open_file) == 0 && open_file.st_dev == existing.st_dev &&
        open_file.st_ino == existing.st_ino) {
      return WriteAll(stream, contents);
    }
  }
  if (!S_ISREG(existing.st_mode)) {
    return WriteAndClose(open(path.c_str(), O_WRONLY | O_CLOEXEC), contents);
  }
  // A symbolic link stays one, and the file keeps its permissions.
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? error.value() : Replace(target, contents, existing.st_mode & 0777);
}

}  // namespace

std::string AbsolutePath(const std::string& path) {
  const std::string home = EnvironmentVariable("HOME");
  const bool is_at_home = !home.empty() && (path == "~" || path.starts_with("~/"));
  std::error_code error;
  const std::string absolute =
      std::filesystem::absolute(is_at_home ? home + path.substr(1) : path, error);
  return error ? path : absolute;
}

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
