#pragma once

#include "compiler/fold/EqualLayers.h"
#include "compiler/ir/LayerTag.h"

namespace tpuc {

/// One stack of equal layers, from which `removed` have been taken out.
///
/// Layers are numbered as in the whole model, so that 1 to `removed` are those
/// that are gone. The tags in the folded model count without them. Layer -1 and
/// a part of a last layer stay too, so that the two layers in the middle have
/// their usual neighbours:
///
///   whole    -1  0  1  2  3  4  5  6
///   folded   -1  0              1  2
struct Stack {
  /// Takes the layers out and tags the others. Fails, and changes nothing, if
  /// the rest of the model uses more of those than the whole of their results.
  static std::optional<Stack> fold(func::FuncOp entry,
                                   ArrayRef<Operation *> ops,
                                   EqualLayers layers, int64_t number);

  /// Puts the layers back, once the entry consists of calls of kernels. Fails,
  /// and leaves the module unusable, unless the two layers in the middle have
  /// come out alike. `rename` gets each call and how many layers it has moved.
  LogicalResult
  unfold(func::FuncOp entry,
         function_ref<LogicalResult(kernel::CallOp, int64_t)> rename) const;

  /// The location of the same op, `shift` layers further on, without its tag.
  Location relocate(Location location, int64_t shift) const;

  int64_t number = 0, period = 0, removed = 0;
  /// Of all ops of the stack, from layer -1 on.
  std::vector<Location> locations;
  /// For each layer from 0 to `removed` + 1, the numbers of its own arguments
  /// and of its own results, in one order.
  std::vector<Shape> arguments, results;
  /// Of the whole model's results.
  SmallVector<DictionaryAttr> resultMarks;
};

} // namespace tpuc
