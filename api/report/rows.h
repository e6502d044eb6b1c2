// The rows of a report's tables, and how those of a model's layers become one.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ferry/api/report/numbering.h"

namespace ferry {

struct Row {
  std::string description;
  std::string note;
  int64_t count = 1;
  int64_t bytes = 0;
  double seconds = 0;
  std::vector<Row> members;  // What it sums up, if that is more than one thing.
};

// Joins the rows that have the same note, and whose descriptions differ only in layer and serial
// numbers, as "layers[0..31].wq". The slowest come first, then the largest.
std::vector<Row> Fold(std::vector<Row> rows, const Numbering& numbering);

Row Sum(std::span<const Row> rows);

// Replaces the rows after the first `kept` with their sum, which has a count of 1. They become its
// members, and lose their own.
void SumTail(std::vector<Row>& rows, size_t kept);

}  // namespace ferry
