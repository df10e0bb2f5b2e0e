#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The tensor that `tensor` is a view or a padding of, however indirectly.
Value originOf(Value tensor);

/// Whether a kernel.fence of `tensor` stands before `reader`. The reader must
/// then take the tensor from memory, and must not run before the fence.
bool isFencedBefore(Value tensor, Operation *reader);

/// Whether a barrier or a fence says how the tensor is stored.
bool hasFixedLayout(Value tensor);

/// The fences of some graphs, by their places. Fusion runs a producer where its
/// consumer stands, which keeps the producer's inputs alive until then. It must
/// not do so past any fence, or rematerialization would save no memory. A fence
/// with a layout concerns only its own tensor, and is left out.
class Fences {
public:
  explicit Fences(ArrayRef<func::FuncOp> graphs);

  /// The first that stands after the definition of `value`, or null.
  Operation *firstAfter(Value value) const;
  /// `earlier` must not stand after `later`.
  bool standBetween(Operation *earlier, Operation *later) const;

private:
  DenseMap<Block *, SmallVector<Operation *>> byBlock;
};

} // namespace tpuc
