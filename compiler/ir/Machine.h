#pragma once

/// How the simulated machine appears in the IR.

#include "compiler/ir/Attributes.h"
#include "sim/isa/Isa.h"
#include "sim/support/Text.h"

namespace tpuc {

using namespace mlir;
using tpusim::AluOp;
using tpusim::ceilDiv;
using tpusim::ElementType;
using tpusim::real;
using tpusim::roundUp;
using tpusim::Space;
using tpusim::spellBytes;
using tpusim::Target;
using tpusim::Topology;

using Shape = SmallVector<int64_t, 6>;

constexpr StringLiteral entryName = "main";
constexpr StringLiteral loadEntryName = "load";
inline bool isEntry(func::FuncOp function) {
  return function.getName() == entryName || function.getName() == loadEntryName;
}

/// How a core's DMA semaphores are shared out. A kernel's body uses the first,
/// and its operands use those that follow. The last two are reserved for the
/// barrier between cores, and for prefetches.
inline int64_t barrierSemaphore(const Target &target) {
  return target.dma.semaphores - 1;
}
inline int64_t prefetchSemaphore(const Target &target) {
  return target.dma.semaphores - 2;
}
inline int64_t maxKernelOperands(const Target &target) {
  return target.dma.semaphores - 3;
}

kernel::MachineAttr machineAttr(MLIRContext *context, const Target &target,
                                const Topology &topology = {});
/// These read the attribute of the module that `op` is, or is in. The results
/// live as long as the op's context.
const Target &targetOf(Operation *op);
const Topology &topologyOf(Operation *op);

/// The attribute `name` of `op`, or else of the nearest op around it.
template <typename Attr>
Attr findAround(Operation *op, StringRef name) {
  for (; op; op = op->getParentOp())
    if (auto found = op->getAttrOfType<Attr>(name))
      return found;
  return {};
}

/// How many MXU passes an f32 product takes in this op: 1, 3 or 6. The op may
/// ask for them itself, and otherwise `--matmul-precision` decides.
int64_t precisionPassesOf(Operation *op);

/// Signless integers count as signed, and index as i64.
std::optional<ElementType> findElementType(Type type, bool asUnsigned = false);
/// For a scalar or shaped type that has passed `check-types`.
ElementType elementTypeOf(Type type, bool asUnsigned = false);
/// The distance between neighbouring elements in an instruction's addresses.
/// It is 1 for a packed type, whose addresses count elements instead of bytes.
int64_t elementBytesOf(Type type);

/// The strides of a generated kernel's block in VMEM, which is dense, as
/// instructions take them, and its size in whole registers.
struct VmemLayout {
  Shape strides;
  int64_t bytes = 0;

  VmemLayout(const Target &target, ArrayRef<int64_t> shape,
             int64_t elementBytes);
  VmemLayout(const Target &target, ArrayRef<int64_t> shape, ElementType type);
};

/// The shape that a custom kernel's block has in a chip's VMEM. A block with
/// few rows is padded to the next power of two, rather than to a whole
/// register.
Shape paddedShapeOf(const Target &target, MemRefType block);

/// The room that one buffer of a kernel's block takes in VMEM or SMEM. The
/// blocks of generated kernels have the strides of `VmemLayout`. Those of
/// custom kernels are dense, but reserve the room of their padded shape.
int64_t bufferBytesOf(const Target &target, MemRefType block);

MemRefType denseBlockType(Space space, ArrayRef<int64_t> shape, Type element);
MemRefType vmemBlockType(const Target &target, ArrayRef<int64_t> shape,
                         Type element);
Space spaceOf(MemRefType type);

/// Whether `name` is one of `names`, which are separated by spaces.
inline bool isAmong(StringRef name, StringRef names) {
  return !name.empty() && llvm::is_contained(llvm::split(names, ' '), name);
}

/// Starts the error for an op that we cannot compile.
inline InFlightDiagnostic emitUnsupported(Operation *op) {
  return emitError(op->getLoc(), "unsupported operation '")
         << op->getName() << "'";
}

inline ArrayRef<int64_t> shapeOf(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}
inline int64_t productOf(ArrayRef<int64_t> extents) {
  return std::reduce(extents.begin(), extents.end(), int64_t{1},
                     std::multiplies());
}

inline int64_t byteSizeOf(Value tensor) {
  return tpusim::byteSizeOf(elementTypeOf(tensor.getType()),
                            productOf(shapeOf(tensor)));
}

} // namespace tpuc
