#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace ferry {

// Hands out names that differ from all it has handed out before.
class NameTable {
 public:
  NameTable();
  NameTable& operator=(NameTable&&) noexcept;
  ~NameTable();

  // `wanted` if it is free, else its stem with a new numeric suffix: "add", "add.1", "add.2".
  std::string Claim(std::string_view wanted);

 private:
  struct Names;
  std::unique_ptr<Names> names_;
};

}  // namespace ferry
