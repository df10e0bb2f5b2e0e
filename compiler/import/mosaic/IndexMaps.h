#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/import/mosaic/MosaicKernel.h"

namespace tpuc::mosaic {

/// What an operand's index map gives, in the positions of its kernel.
class IndexMap {
public:
  IndexMap(const KernelOperand &operand, ValueRange indices,
           ArrayRef<int64_t> grid)
      : operand(operand), indices(indices), grid(grid) {}

  /// Returns where the block starts. An index out of range is refused now if
  /// that can be known, and else is a fault when it happens.
  SmallVector<Value> buildPositions(const Scalars &s,
                                    ValueRange gridIndex) const;

  /// For an output whose blocks are known: refuses one that no step has, and,
  /// if the body `keeps` their old contents, one that comes back. Returns
  /// whether they are known.
  bool checkVisits(bool keeps) const;

  bool dependsOn(size_t gridDim) const;

private:
  Shape limits() const;
  KernelError error(const Twine &cause) const;

  const KernelOperand &operand;
  SmallVector<Value> indices;
  ArrayRef<int64_t> grid;
};

/// Whether what the body leaves in an output's block may depend on what the
/// buffer held before, because the body reads it or writes only some of it.
bool keepsOldContents(Value block);

} // namespace tpuc::mosaic
