#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Works out, element by element, what arith, tensor and linalg ops compute
/// from constants and static shapes. It is for shapes and indices, and gives
/// null for anything else or too long. The IR must not change while it lives.
class ConstantFolder {
public:
  /// Gives a scalar, such as an argument, a value to compute with.
  void assume(Value value, Attribute constant) {
    graph.known[value] = constant;
  }
  Attribute scalar(Value value);
  Attribute element(Value tensor, ArrayRef<int64_t> index);
  std::optional<int64_t> integer(OpFoldResult value);
  /// All elements of a small tensor of integers, in row-major order.
  std::optional<Shape> integers(Value tensor);

private:
  /// The scalars known so far, in the graph or in one trip of a body.
  struct Frame {
    DenseMap<Value, Attribute> known;
    linalg::LinalgOp op;
    Shape loops;
  };

  Attribute scalar(Value value, Frame &frame);
  Attribute computeScalar(Value value, Frame &frame);
  Attribute computeElement(Value tensor, Shape index);
  Attribute elementOfResult(linalg::LinalgOp op, OpResult result,
                            ArrayRef<int64_t> index);

  Frame graph;
  DenseMap<std::pair<Value, int64_t>, Attribute> elements;
  int depth = 0;
};

} // namespace tpuc
