#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "ferry/support/strings.h"

namespace ferry {

// For text between tags, or in an attribute between double quotes.
inline std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(ToAbsl(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

}  // namespace ferry
