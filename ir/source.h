// Where things come from: the HLO text, and the program that the text was made from.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ferry {

struct SourceFile {
  std::string name;
  std::string text;
};

// Bytes of a SourceFile. Empty for what was built in code.
struct SourceRange {
  int64_t offset = 0;
  int64_t length = 0;
};

// An attribute that Ferry carries and prints back. The value is as written, quotes included.
struct RawAttribute {
  std::string name;
  std::string value;
  friend bool operator==(const RawAttribute&, const RawAttribute&) = default;
};

// An instruction's `metadata={...}`, which passes hand on to whatever replaces the instruction.
struct Metadata {
  std::string op_name;
  std::string source_file;
  int64_t source_line = 0;
  int64_t stack_frame_id = 0;  // From 1; 0 is none.
  std::vector<RawAttribute> others;
};

// The tables that a dump has between its header and its computations. All ids count from 1.
struct StackFrameTables {
  struct FileLocation {
    int64_t file_name_id = 0;
    int64_t function_name_id = 0;
    int64_t line = 0;
    int64_t end_line = 0;
    int64_t column = 0;
    int64_t end_column = 0;
  };
  struct StackFrame {
    int64_t file_location_id = 0;
    int64_t parent_frame_id = 0;
  };

  std::vector<std::string> file_names;
  std::vector<std::string> function_names;
  std::vector<FileLocation> file_locations;
  std::vector<StackFrame> stack_frames;
};

}  // namespace ferry
