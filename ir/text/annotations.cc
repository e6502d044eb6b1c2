#include "ferry/ir/text/annotations.h"

#include <type_traits>

#include "absl/strings/str_join.h"
#include "ferry/ir/text/shape_text.h"
#include "ferry/ir/text/values.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using FileLocation = StackFrameTables::FileLocation;
using StackFrame = StackFrameTables::StackFrame;

// A record is `{key=value key=value}`. These list the keys of each, for reading and for writing.
template <typename Record, typename Visit>
void ForEachKey(Record& record, Visit visit) {
  using Plain = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<Plain, Metadata>) {
    visit("op_name", record.op_name);
    visit("source_file", record.source_file);
    visit("source_line", record.source_line);
    visit("stack_frame_id", record.stack_frame_id);
  } else if constexpr (std::is_same_v<Plain, FileLocation>) {
    visit("file_name_id", record.file_name_id);
    visit("function_name_id", record.function_name_id);
    visit("line", record.line);
    visit("end_line", record.end_line);
    visit("column", record.column);
    visit("end_column", record.end_column);
  } else {
    visit("file_location_id", record.file_location_id);
    visit("parent_frame_id", record.parent_frame_id);
  }
}

template <typename Tables, typename Visit>
void ForEachTable(Tables& tables, Visit visit) {
  visit("FileNames", tables.file_names);
  visit("FunctionNames", tables.function_names);
  visit("FileLocations", tables.file_locations);
  visit("StackFrames", tables.stack_frames);
}

// Returns the keys that `record` has no member for.
template <typename Record>
std::vector<RawAttribute> ReadRecord(Scanner& in, Record& record) {
  std::vector<RawAttribute> others;
  in.Expect("{");
  while (in.ok() && !in.Accept("}")) {
    const std::string_view key = in.Word("a key or '}'");
    in.Expect("=");
    bool known = false;
    ForEachKey(record, [&](std::string_view name, auto& member) {
      if (name != key) return;
      PlainSyntax::Read(in, member);
      known = true;
    });
    if (!known) others.push_back({std::string(key), in.RawValue()});
    in.Accept(",");
  }
  return others;
}

template <typename Value>
void WriteKey(std::string_view key, const Value& value, std::string& keys) {
  Append(keys, keys.empty() ? "" : " ", key, "=");
  PlainSyntax::Write(value, keys);
}

void ReadRow(Scanner& in, std::string& row) { row = in.String(); }
void WriteRow(const std::string& row, std::string& out) { PlainSyntax::Write(row, out); }

template <typename Record>
void ReadRow(Scanner& in, Record& row) {
  ReadRecord(in, row);
}

template <typename Record>
void WriteRow(const Record& row, std::string& out) {
  std::string keys;
  ForEachKey(row, [&](std::string_view key, int64_t value) { WriteKey(key, value, keys); });
  Append(out, "{", keys, "}");
}

void ReadEntryLayout(Scanner& in, ModuleHeader& header) {
  header.parameter_shapes.clear();
  in.Expect("{");
  in.List("(", ")", [&] { header.parameter_shapes.push_back(ReadShape(in)); });
  in.Expect("->");
  header.result_shape = ReadShape(in);
  in.Expect("}");
}

// {0}: (1, {}, may-alias), or {0}: 1
InputOutputAlias ReadAlias(Scanner& in) {
  InputOutputAlias alias;
  PlainSyntax::Read(in, alias.output);
  in.Expect(":");
  const bool in_full = in.Accept("(");
  alias.parameter = in.Integer();
  if (!in_full) return alias;
  in.Expect(",");
  PlainSyntax::Read(in, alias.parameter_index);
  if (in.Accept(",")) {
    alias.must_alias = in.AcceptWord("must-alias");
    if (!alias.must_alias && !in.AcceptWord("may-alias"))
      in.FailExpected("may-alias or must-alias");
  }
  in.Expect(")");
  return alias;
}

void WriteAlias(std::string* out, const InputOutputAlias& alias) {
  Append(*out, "{", absl::StrJoin(alias.output, ","), "}: (", alias.parameter, ", {",
         absl::StrJoin(alias.parameter_index, ","), "}, ",
         alias.must_alias ? "must-alias" : "may-alias", ")");
}

}  // namespace

Metadata ReadMetadata(Scanner& in) {
  Metadata metadata;
  metadata.others = ReadRecord(in, metadata);
  return metadata;
}

std::string MetadataText(const Metadata& metadata) {
  std::string keys;
  ForEachKey(metadata, [&]<typename Value>(std::string_view key, const Value& value) {
    if (value != Value{}) WriteKey(key, value, keys);
  });
  for (const auto& [key, value] : metadata.others) {
    Append(keys, keys.empty() ? "" : " ", key, "=", value);
  }
  return keys.empty() ? keys : Cat("{", keys, "}");
}

std::vector<RawAttribute> ReadFrontendAttributes(Scanner& in) {
  std::vector<RawAttribute> attributes;
  in.List("{", "}", [&] {
    const std::string_view name = in.Word("the name of a frontend attribute");
    in.Expect("=");
    attributes.push_back({std::string(name), in.RawValue()});
  });
  return attributes;
}

void WriteFrontendAttributes(const std::vector<RawAttribute>& attributes, std::string& out) {
  out += '{';
  for (const RawAttribute& attribute : attributes) {
    Append(out, &attribute == attributes.data() ? "" : ",", attribute.name, "=", attribute.value);
  }
  out += '}';
}

void WriteRawAttributes(const std::vector<RawAttribute>& attributes, std::string& out) {
  for (const auto& [name, value] : attributes) Append(out, ", ", name, "=", value);
}

bool ReadHeader(Scanner& in, ModuleHeader& header) {
  const int64_t start = in.NextOffset();
  if (!in.AcceptWord("HloModule")) return false;
  header.location = in.RangeFrom(start);
  header.name = in.RawValue();
  bool has_shapes = false;
  while (in.Accept(",")) {
    const std::string_view name = in.Word("an attribute of the module");
    in.Expect("=");
    if (name == "entry_computation_layout") {
      ReadEntryLayout(in, header);
      has_shapes = true;
    } else if (name == "input_output_alias") {
      in.List("{", "}", [&] { header.aliases.push_back(ReadAlias(in)); });
    } else if (name == "is_scheduled") {
      PlainSyntax::Read(in, header.is_scheduled);
    } else {
      header.raw_attributes.push_back({std::string(name), in.RawValue()});
    }
  }
  return has_shapes;
}

void WriteHeader(const ModuleHeader& header, std::string& out) {
  Append(out, "HloModule ", header.name, header.is_scheduled ? ", is_scheduled=true" : "");
  if (!header.aliases.empty()) {
    Append(out, ", input_output_alias={ ", absl::StrJoin(header.aliases, ", ", WriteAlias), " }");
  }
  Append(out, ", entry_computation_layout={", Shape::Tuple(header.parameter_shapes).ToString(),
         "->", header.result_shape.ToString(), "}");
  WriteRawAttributes(header.raw_attributes, out);
  out += '\n';
}

StackFrameTables ReadStackFrameTables(Scanner& in) {
  StackFrameTables tables;
  ForEachTable(tables, [&](std::string_view title, auto& rows) {
    if (!in.AcceptWord(title)) return;
    while (in.AtInteger()) {
      const std::string id = Cat(rows.size() + 1);
      if (!in.AcceptWord(id)) in.FailExpected(Cat("row ", id, " of ", title));
      ReadRow(in, rows.emplace_back());
    }
  });
  return tables;
}

void WriteStackFrameTables(const StackFrameTables& tables, std::string& out) {
  ForEachTable(tables, [&](std::string_view title, const auto& rows) {
    if (!rows.empty()) Append(out, "\n", title, "\n");
    for (size_t i = 0; i < rows.size(); ++i) {
      Append(out, i + 1, " ");
      WriteRow(rows[i], out);
      out += '\n';
    }
  });
}

}  // namespace ferry
