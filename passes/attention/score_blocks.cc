#include "ferry/passes/attention/score_blocks.h"

#include <utility>

#include "ferry/passes/analysis/layer_stacks.h"

namespace ferry {

Instruction* IntegerTable(Builder& b, DimSpan values) {
  Literal table(Shape(ElementType::kS32, {std::ssize(values)}));
  for (int64_t i = 0; i < std::ssize(values); ++i) table.SetInteger(i, values[i]);
  return b.Constant(std::move(table));
}

Instructions ScoreBlock::ForEach(Builder& b, const BlockGrid& grid, const Instructions& sums,
                                 const Step& step) {
  Dims first_queries;
  Dims first_keys;
  for (int64_t row = 0; row < std::ssize(grid.visited); ++row) {
    for (int64_t key = grid.visited[row].begin; key < grid.visited[row].end; key += grid.width) {
      first_queries.push_back(row * grid.height);
      first_keys.push_back(key);
    }
  }
  if (first_keys.empty()) return sums;
  ScoreBlock block(b, grid);
  Instructions current = sums;
  Dims slots;
  if (first_keys.size() > 1) {
    LoopEditor& loop =
        block.loop_.emplace(LoopEditor::Counted(b, std::ssize(first_keys), "score_blocks"));
    MarkTileLoop(*loop.loop());
    block.b_ = loop.inside();
    for (Instruction*& sum : current) sum = loop.Current(slots.emplace_back(loop.AddSlot(sum)));
  }
  block.query_ = block.PlaceAt(first_queries, grid.height, grid.queries);
  block.key_ = block.PlaceAt(first_keys, grid.width, grid.keys);
  current = step(block, current);
  for (size_t i = 0; block.loop_ && i < slots.size(); ++i) {
    block.loop_->SetNext(slots[i], current[i]);
    current[i] = block.loop_->Final(slots[i]);
  }
  return current;
}

ScoreBlock::Place ScoreBlock::PlaceAt(const Dims& nominal_starts, int64_t size, int64_t total) {
  if (size == total) return {};
  Instruction* nominal =
      loop_ ? b_.Reshape(
                  b_.DynamicSlice(IntegerTable(b_, nominal_starts), {loop_->Current(0)}, {1}), {})
            : b_.Integer(nominal_starts[0]);
  if (total % size == 0) return {nominal};
  return {b_.Binary(Opcode::kMinimum, nominal, b_.Integer(total - size)), nominal};
}

Instructions ScoreBlock::Starts(const Shape& array, int64_t query_dimension, int64_t key_dimension,
                                Dims& sizes) {
  Instructions starts(array.rank(), b_.Integer(0));
  sizes = array.dims();
  const auto cut = [&](int64_t dimension, const Place& place, int64_t size) {
    if (dimension == kNone || place.start == nullptr || sizes[dimension] == 1) return;
    starts[dimension] = place.start;
    sizes[dimension] = size;
  };
  cut(query_dimension, query_, grid_.height);
  cut(key_dimension, key_, grid_.width);
  return starts;
}

Instruction* ScoreBlock::Take(Instruction* array, int64_t query_dimension, int64_t key_dimension) {
  if (array->parent() != b_.computation()) array = Import(array);
  Dims sizes;
  const Instructions starts = Starts(array->shape(), query_dimension, key_dimension, sizes);
  return sizes == array->shape().dims() ? array : b_.DynamicSlice(array, starts, sizes);
}

Instruction* ScoreBlock::Put(Instruction* array, Instruction* part, int64_t query_dimension,
                             int64_t key_dimension) {
  Dims sizes;
  const Instructions starts = Starts(array->shape(), query_dimension, key_dimension, sizes);
  return sizes == array->shape().dims() ? part : b_.DynamicUpdateSlice(array, part, starts);
}

Instruction* ScoreBlock::Positions(const Place& place, DimSpan dims, int64_t dimension) {
  Instruction* within = b_.Iota(Shape(ElementType::kS32, dims), dimension);
  return place.start == nullptr ? within
                                : b_.Binary(Opcode::kAdd, within, b_.Broadcast(place.start, dims));
}

Instruction* ScoreBlock::KeyMinusQuery(DimSpan dims) {
  const int64_t last = std::ssize(dims) - 1;
  return b_.Binary(Opcode::kSubtract, Positions(key_, dims, last),
                   Positions(query_, dims, last - 1));
}

Instruction* ScoreBlock::IsNew(DimSpan dims) {
  Instruction* all = nullptr;
  int64_t dimension = std::ssize(dims) - 2;
  for (const Place& place : {query_, key_}) {
    if (place.nominal != nullptr) {
      Instruction* is_new = b_.Compare(Comparison::kGe, Positions(place, dims, dimension),
                                       b_.Broadcast(place.nominal, dims));
      all = all == nullptr ? is_new : b_.Binary(Opcode::kAnd, all, is_new);
    }
    ++dimension;
  }
  return all;
}

}  // namespace ferry
