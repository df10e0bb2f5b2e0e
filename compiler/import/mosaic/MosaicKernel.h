#pragma once

/// Reads the kernel in a `tpu_custom_call`. Its body is in JAX's Mosaic, whose
/// ops we do not register, so nothing about them is verified until we use it.

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc::mosaic {

/// Why a kernel cannot be compiled. It is thrown up to the pass, and never from
/// a function that MLIR calls. Without a cause, one has been reported.
struct KernelError {
  Location location;
  std::string cause;
};

/// The attributes that an op of Mosaic may have, as lists of names with spaces
/// between them. Any other is refused, since it could change what the op does.
struct KnownAttributes {
  StringRef obeyed;
  /// Promises, hints and permissions. What we do is right with or without them.
  StringRef harmless;
};

/// One op of Mosaic. Asking it for something that it lacks throws.
class MosaicOp {
public:
  explicit MosaicOp(Operation *op) : op(op) {}

  Operation *operator->() const { return op; }
  /// As in "tpu.matmul".
  StringRef name() const;
  KernelError error(const Twine &cause) const;
  KernelError unsupported(const Twine &detail = "") const;
  KernelError unsupportedAttribute(const Twine &attribute) const;
  /// Refuses any attribute that is neither obeyed nor known to be harmless.
  void checkAttributes(KnownAttributes known) const;
  void require(bool holds, const Twine &what) const;

  Value operand(size_t number) const;
  /// One of the groups that `operandSegmentSizes` gives.
  ValueRange group(size_t number) const;
  Block &body(size_t number = 0) const;

  /// An array or list of integers, or a single one; empty if it is missing.
  Shape integers(StringRef attribute) const;
  int64_t integer(StringRef attribute,
                  std::optional<int64_t> orElse = {}) const;
  /// "add" for `#vector.kind<add>`; empty if it is missing.
  std::string choice(StringRef attribute) const;
  /// Likewise, but refuses any that is not `known`.
  std::string choice(StringRef attribute, ArrayRef<StringRef> known) const;

  /// The type with a tensor for a vector. Refuses those that the machine lacks.
  Type convert(Type type) const;
  Type resultType(size_t number = 0) const;

private:
  Operation *op;
};

/// What stands between the brackets of an attribute such as `#tpu.name<...>`.
std::string contentOf(Attribute attribute);
/// The lists in such an attribute, as in `<[1], [0, 2]>`.
SmallVector<Shape> listsIn(Attribute attribute);

/// Where a memref of Mosaic lies; none for semaphores.
std::optional<Space> memorySpaceOf(const MosaicOp &op, MemRefType type);

/// An argument of the body, or an extent of the grid that is data.
struct KernelOperand {
  std::string name; ///< As in "input 0".
  kernel::Role role = kernel::Role::Input;
  Value argument; ///< Null for an extent.
  /// An input, or the call's result for an output.
  Value tensor;
  /// The block, or the whole tensor in HBM. Null for semaphores.
  MemRefType type;
  Shape sizes; ///< Of the tensor.
  int64_t buffers = 1;
  /// The function that gives each step its block. Null if there is one block.
  Operation *indexMap = nullptr;
  /// Whether the map counts elements, which start `padLow` before the tensor.
  bool countsElements = false;
  Shape padLow, padHigh;
  /// The input whose memory an output takes, or the reverse.
  std::optional<size_t> alias;
  /// Whether its tensor must not be placed in VMEM.
  bool isKeptInHbm = false;

  bool isOneBlock() const { return type.getShape() == ArrayRef(sizes); }
};

/// What the `backend_config` of a `tpu_custom_call` says.
struct KernelConfig {
  /// Mosaic, as bytecode or as text.
  std::string body;
  std::optional<int64_t> vmemLimitBytes;
  /// The numbers of the tensors that must lie in HBM. Results count on from the
  /// operands.
  SmallVector<int64_t> keptInHbm;

  /// Throws for a field that is neither obeyed nor known to be harmless.
  static KernelConfig read(const MosaicOp &call);
};

struct MosaicKernel {
  OwningOpRef<ModuleOp> module;
  Operation *function = nullptr;
  std::string name;
  Shape grid;
  /// How many of the grid's first dimensions are marked parallel.
  int64_t parallelDims = 0;
  std::optional<int64_t> vmemLimitBytes;
  /// Dynamic extents, prefetched scalars, inputs, outputs, scratch.
  SmallVector<KernelOperand, 0> operands;
  /// How many of them the first two kinds are.
  size_t prefetched = 0;

  static MosaicKernel read(Operation *call);
};

} // namespace tpuc::mosaic
