#pragma once

/// How the machine of sim/ appears in the IR.

#include "compiler/ir/Upstream.h"
#include "sim/isa/Isa.h"
#include "sim/target/Topology.h"

namespace tpuc {

using namespace mlir;
using tpusim::AluOp;
using tpusim::ceilDiv;
using tpusim::ElementType;
using tpusim::roundUp;
using tpusim::Space;
using tpusim::Target;
using tpusim::Topology;

using Shape = SmallVector<int64_t, 6>;

/// Names of the attributes that passes leave for one another.
namespace attr {
/// On the module: a target file's text. Without it, the default preset.
constexpr StringLiteral target = "tpu.target";
/// On the module: how its chips are joined. Without it there is one.
constexpr StringLiteral topology = "tpu.topology";
/// On the module, for all contractions, or on one: its number of MXU passes.
constexpr StringLiteral passes = "tpu.passes";
/// On the module: the size up to which a temporary is likely to stay in VMEM.
constexpr StringLiteral residentBytes = "tpu.resident_bytes";
/// On the module, for `--schedule xla`.
constexpr StringLiteral xlaSchedule = "tpu.xla_schedule";
/// On a contraction that belongs on the MXU. Products and sums that fusion
/// brings together lack it, and so keep their precision.
constexpr StringLiteral matrix = "tpu.matrix";
/// On arguments and results of the entry: the buffer's name, whether its
/// integers are unsigned, and whether the argument is an immutable weight.
constexpr StringLiteral name = "tpu.name";
constexpr StringLiteral isUnsigned = "tpu.unsigned";
constexpr StringLiteral weight = "tpu.weight";
/// On arguments and results that chips share out: as in `tpusim::Sharding`.
constexpr StringLiteral wholeShape = "tpu.whole_shape";
constexpr StringLiteral splits = "tpu.splits";
/// On an argument: the kind of parallelism that it takes part in.
constexpr StringLiteral parallelism = "tpu.parallelism";
/// On a StableHLO gather or scatter: for each component of its indices, the
/// size that it must lie below. Any other index is a fault, as in PyTorch.
constexpr StringLiteral indexLimits = "tpu.index_limits";
/// On an argument: the program may overwrite it with a result.
constexpr StringLiteral donated = "tpu.donated";
/// On a group's last op, on an indexed copy, and on their calls: what the
/// counters call the kernel.
constexpr StringLiteral kernelName = "kernel.name";
/// On a linalg op: its group, and on the group's last op, the blocking.
constexpr StringLiteral group = "kernel.group";
constexpr StringLiteral blocks = "kernel.blocks";
constexpr StringLiteral order = "kernel.order";
constexpr StringLiteral slices = "kernel.slices";
constexpr StringLiteral deep = "kernel.deep";
/// On a generic and on its call: it depends on weights alone, and runs at load.
constexpr StringLiteral atLoad = "tpu.at_load";
/// On a kernel: how many of its grid's first dimensions cores may share out.
constexpr StringLiteral parallelDims = "kernel.parallel_dims";
/// On a kernel that the user wrote, and on its function: the VMEM that its
/// blocks may take.
constexpr StringLiteral customLimit = "kernel.custom_limit";
/// On such a kernel: how many semaphores its body has, from the operands' last
/// downward.
constexpr StringLiteral semaphores = "kernel.semaphores";
/// On a function: it is a stretch of such a kernel's body.
constexpr StringLiteral stretch = "kernel.stretch";
/// On a call: the least that its MXUs will take.
constexpr StringLiteral matrixCycles = "kernel.matrix_cycles";
/// On a call: it multiplies matrices, rather than a matrix and a vector.
constexpr StringLiteral multipliesMatrices = "kernel.multiplies_matrices";
/// On the two kernels of a collective: what it does, and that this is the one
/// that waits. The second is on that one's call too.
constexpr StringLiteral exchange = "kernel.exchange";
constexpr StringLiteral waits = "kernel.waits";
/// On both calls: the first of the collective's semaphores.
constexpr StringLiteral channel = "kernel.channel";
/// On the first call: about how long the collective takes.
constexpr StringLiteral linkCycles = "kernel.link_cycles";
/// On the first kernel and its call: other chips do not ask before they write,
/// so the destination is free from the program's start.
constexpr StringLiteral landsAnyTime = "kernel.lands_any_time";
/// On a lowered kernel.
constexpr StringLiteral tier = "tpu.tier";
constexpr StringLiteral reason = "tpu.reason";
constexpr StringLiteral smemBytes = "tpu.smem_bytes";
constexpr StringLiteral blocksInWords = "tpu.blocks";
/// On a launch: the bytes of scratch that are live during it.
constexpr StringLiteral scratchBytes = "tpu.scratch_bytes";
} // namespace attr

constexpr StringLiteral entryName = "main";
constexpr StringLiteral loadEntryName = "load";
inline bool isEntry(func::FuncOp function) {
  return function.getName() == entryName || function.getName() == loadEntryName;
}

/// A kernel's body has the first semaphore, and its operands those that follow.
/// The last two are kept apart.
inline int64_t barrierSemaphore(const Target &target) {
  return target.dma.semaphores - 1;
}
inline int64_t prefetchSemaphore(const Target &target) {
  return target.dma.semaphores - 2;
}
inline int64_t maxKernelOperands(const Target &target) {
  return target.dma.semaphores - 3;
}

/// Reports a malformed target attribute on the module.
std::optional<Target> targetOf(ModuleOp module);

/// One chip if the attribute is malformed.
Topology topologyOf(ModuleOp module, const Target &target);

/// The passes that `--matmul-precision` and the op itself ask for: 1, 3 or 6.
int64_t precisionPassesOf(Operation *op);

/// Signless integers count as signed, and index as i64.
std::optional<ElementType> findElementType(Type type, bool asUnsigned = false);
/// For a scalar or shaped type that has passed `tpu-check-types`.
ElementType elementTypeOf(Type type, bool asUnsigned = false);
int64_t elementBytesOf(Type type);

/// The byte strides of a block in VMEM, whose last two dimensions are padded to
/// the register shape, and its size.
struct VmemLayout {
  Shape strides;
  int64_t bytes = 0;

  VmemLayout(const Target &target, ArrayRef<int64_t> shape,
             int64_t elementBytes);
};

/// The shape that a custom kernel's block has in a chip's VMEM. Few rows take a
/// lower tile there.
Shape paddedShapeOf(const Target &target, MemRefType block);

/// The room that one buffer of a kernel's block takes in VMEM or SMEM. Ours
/// have the strides of `VmemLayout`. Those of custom kernels are dense.
int64_t bufferBytesOf(const Target &target, MemRefType block);

MemRefType denseBlockType(Space space, ArrayRef<int64_t> shape, Type element);
MemRefType vmemBlockType(const Target &target, ArrayRef<int64_t> shape,
                         Type element);
Space spaceOf(MemRefType type);

inline ArrayRef<int64_t> shapeOf(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}
inline int64_t productOf(ArrayRef<int64_t> extents) {
  return std::reduce(extents.begin(), extents.end(), int64_t{1},
                     std::multiplies());
}

inline int64_t byteSizeOf(Value tensor) {
  return productOf(shapeOf(tensor)) * elementBytesOf(tensor.getType());
}

} // namespace tpuc
