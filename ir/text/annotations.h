// What a module says about itself and its origin: none of it changes what instructions compute.
#pragma once

#include <string>
#include <vector>

#include "ferry/ir/module.h"
#include "ferry/ir/text/scanner.h"

namespace ferry {

// {op_name="f/add" stack_frame_id=2}. Written as nothing where there is none.
Metadata ReadMetadata(Scanner& in);
std::string MetadataText(const Metadata& metadata);

// {a="b",c={"json": 1}}
std::vector<RawAttribute> ReadFrontendAttributes(Scanner& in);
void WriteFrontendAttributes(const std::vector<RawAttribute>& attributes, std::string& out);

// `, name=value` for each.
void WriteRawAttributes(const std::vector<RawAttribute>& attributes, std::string& out);

// The HloModule line, if there is one. Returns whether it gives the entry's shapes.
bool ReadHeader(Scanner& in, ModuleHeader& header);
void WriteHeader(const ModuleHeader& header, std::string& out);

// Those of FileNames, FunctionNames, FileLocations and StackFrames that are there.
StackFrameTables ReadStackFrameTables(Scanner& in);
void WriteStackFrameTables(const StackFrameTables& tables, std::string& out);

}  // namespace ferry
