/// References, loads and stores, copies and semaphores.

#include "compiler/builders/GridStep.h"
#include "compiler/import/mosaic/MosaicTranslator.h"
#include "compiler/ir/Tpu.h"

namespace tpuc::mosaic {

using T = MosaicTranslator;

/// The most that a copy within HBM moves through VMEM at once.
static constexpr int64_t stagingBytes = 512 << 10;

Ref T::addScratch(const std::string &name, Space space, ArrayRef<int64_t> shape,
                  Type element) {
  if (!resources.function.getBody().isAncestor(builder.getBlock()->getParent()))
    throw KernelError{s.location, "an index map can only compute on scalars"};
  resources.names.push_back(name);
  return Ref::ofBlock(s, name,
                      resources.function.addScratch(
                          denseBlockType(space, shape, element), s.location));
}

Ref T::addSemaphores(const std::string &name, ArrayRef<int64_t> shape) {
  resources.nextSemaphore -= productOf(shape);
  resources.lowestSemaphore =
      std::min(resources.lowestSemaphore, resources.nextSemaphore);
  return Ref::ofSemaphores(s, name, resources.nextSemaphore + 1, shape);
}

void T::inScope(function_ref<void()> build) {
  size_t firstBlock = resources.names.size();
  int64_t firstSemaphore = resources.nextSemaphore;
  build();
  int64_t end = std::ssize(resources.names);
  for (size_t block = firstBlock; block < resources.names.size(); ++block) {
    resources.lifetimes.resize(end, INT64_MAX);
    resources.lifetimes[block] = std::min(resources.lifetimes[block], end);
  }
  // What is left on a semaphore would else satisfy a wait of the next scope.
  if (int64_t count = firstSemaphore - resources.nextSemaphore)
    s.create<tpu::IdleOp>(resources.nextSemaphore + 1, count);
  resources.nextSemaphore = firstSemaphore;
}

static MemRefType resultRefOf(const MosaicOp &op) {
  auto type = dyn_cast<MemRefType>(op.resultType());
  op.require(type && op->getNumResults() == 1, "type");
  return type;
}

T::Values T::define(const MosaicOp &op, Ref ref) {
  MemRefType type = resultRefOf(op);
  op.require(
      type.getElementType() == ref.element &&
          succeeded(verifyCompatibleShape(type.getShape(), ref.mostSizes)),
      "type");
  bind(op->getResult(0), std::move(ref));
  return {};
}

T::Values T::allocate(const MosaicOp &op) {
  MemRefType type = resultRefOf(op);
  std::optional<Space> space = memorySpaceOf(op, type);
  if (space == Space::Hbm || !type.hasStaticShape())
    throw op.unsupported(" in HBM, or of a dynamic size,");
  return define(op, space
                        ? addScratch("scoped scratch", *space, type.getShape(),
                                     type.getElementType())
                        : addSemaphores("scoped semaphores", type.getShape()));
}

/// On a chip, the last two dimensions of an array are padded to whole tiles.
/// `emit_pipeline` relies on that: it rounds the size of a last block up, and
/// declares it a multiple of the tile. Our arrays are dense, so this cuts such
/// a size back to what the array has. It returns null for any other size.
Value T::withoutPadding(const MosaicOp &op, const Ref &ref, size_t dim,
                        Value start, Value size) {
  Operation *promise = size.getDefiningOp();
  size_t rank = ref.sizes.size();
  if (!promise || MosaicOp(promise).name() != "tpu.assume_multiple" ||
      dim + 2 < rank)
    return {};
  // JAX's tiles do not depend on the target.
  int64_t largestTile = rank == 1 ? 1024 : dim + 1 == rank ? 128 : 8;
  int64_t tile = MosaicOp(promise).integer("multiple");
  std::optional<int64_t> extent = getConstantIntValue(ref.sizes[dim]);
  if (tile < 2 || tile > largestTile || (extent && *extent % tile == 0))
    return {};
  Value asked = indexOf(op, size), left = s.sub(ref.sizes[dim], start);
  return s.select(s.less(asked, s.add(left, tile)), s.min(asked, left), asked);
}

T::Values T::sliceRef(const MosaicOp &op) {
  Ref ref = refOf(op, op.operand(0));
  MemRefType type = resultRefOf(op);
  ValueRange starts = op.group(1), sizes = op.group(2);
  op.require(starts.size() == ref.sizes.size() &&
                 std::ssize(starts) == type.getRank() &&
                 sizes.size() == type.getNumDynamicDims(),
             "number of indices");
  auto dynamic = sizes.begin();
  bool isPadded = false;
  Value bytes = s.index(elementBytesOf(ref.element));
  for (auto [dim, start, size] : llvm::enumerate(starts, type.getShape())) {
    op.require(size <= ref.mostSizes[dim], "size, beyond its reference");
    Value first = indexOf(op, start), present;
    if (ShapedType::isDynamic(size))
      present = withoutPadding(op, ref, dim, first, *dynamic);
    Value asked =
        ShapedType::isDynamic(size) ? indexOf(op, *dynamic++) : s.index(size);
    ref.narrow(s, dim, first, present ? present : asked);
    op.require(ref.mostSizes[dim] >= 0, "size");
    isPadded |= present != nullptr;
    bytes = s.mul(asked, bytes);
  }
  ref.paddedBytes = isPadded ? bytes : nullptr;
  return define(op, ref);
}

T::Values T::squeezeRef(const MosaicOp &op) {
  Ref ref = refOf(op, op.operand(0));
  ArrayRef<int64_t> kept = resultRefOf(op).getShape();
  for (size_t dim = ref.sizes.size(); dim-- > 0;) {
    bool isUnit = getConstantIntValue(ref.sizes[dim]) == 1;
    if (!kept.empty() && (!isUnit || kept.back() == 1 || kept.size() > dim)) {
      kept = kept.drop_back();
      continue;
    }
    op.require(isUnit, "type");
    ref.sizes.erase(ref.sizes.begin() + dim);
    ref.mostSizes.erase(ref.mostSizes.begin() + dim);
    ref.strides.erase(ref.strides.begin() + dim);
  }
  return define(op, ref);
}

T::Values T::reshapeRef(const MosaicOp &op) {
  Ref ref = refOf(op, op.operand(0));
  if (failed(ref.reshape(s, resultRefOf(op).getShape())))
    throw op.unsupported(" of a slice that has gaps");
  return define(op, ref);
}

/// On a chip, neighbouring rows of a narrow type share their 32-bit words.
T::Values T::bitcastRef(const MosaicOp &op) {
  Ref ref = refOf(op, op.operand(0));
  Type wide = resultRefOf(op).getElementType();
  int64_t ratio = elementBytesOf(wide) / elementBytesOf(ref.element);
  if (!ref.whole || ratio == 0 || (ratio > 1 && ref.packed) ||
      wide.isInteger(1) || ref.element.isInteger(1))
    throw op.unsupported(" to a narrower type");
  if (isPacked(elementTypeOf(wide)) != isPacked(elementTypeOf(ref.element)))
    throw op.unsupported(
        " to or from a 4-bit type; bitcast the loaded values instead");
  if (ratio > 1) {
    op.require(ref.isStatic() && ref.sizes.size() >= 2, "shape");
    size_t rows = ref.sizes.size() - 2;
    ref.packed = ref.element;
    ref.packedStride = ref.strides[rows];
    ref.strides[rows] *= ratio;
    ref.sizes[rows] = s.index(ref.mostSizes[rows] /= ratio);
  }
  ref.element = wide;
  return define(op, ref);
}

/// The elements that a load or store of `type` reaches.
Ref T::accessed(const MosaicOp &op, Value memref, ValueRange indices,
                Type type) {
  Ref ref = refOf(op, memref);
  auto tensor = dyn_cast<RankedTensorType>(type);
  Shape shape = tensor ? Shape(tensor.getShape()) : Shape(indices.size(), 1);
  Shape steps = op.integers("strides");
  op.require(steps.empty() || steps.size() == shape.size(), "list of strides");
  steps.resize(shape.size(), 1);
  op.require(ref.whole && indices.size() == ref.sizes.size() &&
                 indices.size() == shape.size() &&
                 getElementTypeOrSelf(type) == ref.element &&
                 !ref.element.isUnsignedInteger() && (tensor || !ref.packed),
             "reference");
  if (ref.space() == Space::Hbm)
    throw op.error(ref.name + " lies in HBM, so only a copy can reach it");
  if (ref.space() == Space::Smem && tensor)
    throw op.error(ref.name + " lies in SMEM, which holds single scalars");
  for (auto [dim, index, size, step] : llvm::enumerate(indices, shape, steps)) {
    op.require(step > 0 && (size - 1) * step < ref.mostSizes[dim],
               "size, beyond its reference");
    ref.narrow(s, dim, indexOf(op, index), s.index(size), step);
  }
  ref.checkBounds(s, gridIndex);
  if (!tensor)
    static_cast<void>(ref.reshape(s, {}));
  return ref;
}

Value T::read(const Ref &ref) {
  kernel::PartOp part = ref.part(s);
  Value stored = s.create<kernel::ReadOp>(
      RankedTensorType::get(shapeOf(part), getElementTypeOrSelf(part)), part);
  return ref.packed ? pack(stored, ref.element) : stored;
}

void T::write(Value tensor, const Ref &ref) {
  Value stored = ref.packed ? unpack(tensor, ref.packed) : tensor;
  s.create<kernel::WriteOp>(stored, ref.part(s));
  noteWritten(ref);
}

void T::noteWritten(const Ref &ref) {
  kernel::FuncOp function = resources.function;
  size_t block =
      cast<BlockArgument>(ref.whole).getArgNumber() - function.getGrid().size();
  if (function.getBlock(block).getRole() == kernel::Role::Output)
    s.create<kernel::WrittenOp>(block);
}

T::Values T::load(const MosaicOp &op) {
  Type type = op.resultType();
  Value memref = op.operand(0);
  Ref ref = accessed(op, memref, op->getOperands().drop_front(), type);
  if (isa<RankedTensorType>(type))
    return {read(ref)};
  return {s.make<memref::LoadOp>(ref.part(s), ValueRange())};
}

T::Values T::store(const MosaicOp &op) {
  Value stored = value(op, 0), memref = op.operand(1);
  bool hasGroups = op.name() == "tpu.vector_store";
  Ref ref = accessed(op, memref,
                     hasGroups ? op.group(2) : op->getOperands().drop_front(2),
                     stored.getType());
  if (!isa<RankedTensorType>(stored.getType())) {
    s.create<memref::StoreOp>(stored, ref.part(s));
    noteWritten(ref);
    return {};
  }
  if (op.integer("add", 0) != 0)
    stored = isa<FloatType>(ref.element)
                 ? s.make<arith::AddFOp>(read(ref), stored)
                 : s.add(read(ref), stored);
  if (hasGroups && !op.group(3).empty()) {
    Value mask = valueOf(op, op.group(3)[0]);
    op.require(mask.getType() ==
                   RankedTensorType::get(shapeOf(stored), builder.getI1Type()),
               "mask");
    stored = s.select(mask, stored, read(ref));
  }
  write(stored, ref);
  return {};
}

Value T::semaphoreOf(const MosaicOp &op, ValueRange memref) {
  op.require(memref.size() == 1, "semaphore");
  Ref ref = refOf(op, memref[0]);
  op.require(!ref.whole && productOf(ref.mostSizes) == 1, "semaphore");
  ref.checkBounds(s, gridIndex);
  return ref.offset;
}

void T::copyAndWait(const Ref &source, const Ref &dest) {
  s.create<kernel::CopyOp>(source.part(s), dest.part(s), s.index(0));
  s.create<tpu::WaitOp>(s.index(0), dest.byteSize(s));
  noteWritten(dest);
}

/// A DMA transfer must have one end on the chip. So this copies piece by piece
/// through VMEM, and waits until all have arrived.
void T::copyWithinHbm(const Ref &source, const Ref &dest) {
  Shape piece = dest.mostSizes;
  for (int64_t &size : piece)
    while (size > 1 &&
           productOf(piece) * elementBytesOf(dest.element) > stagingBytes)
      size = ceilDiv(size, 2);
  SmallVector<Ref, 3> ends = {source, dest,
                              addScratch("a buffer for copies within HBM",
                                         Space::Vmem, {productOf(piece)},
                                         dest.element)};
  static_cast<void>(ends[2].reshape(s, piece));

  OpBuilder::InsertionGuard guard(builder);
  for (auto [dim, most] : llvm::enumerate(piece)) {
    Value size = dest.sizes[dim], start = s.index(0);
    if (most < dest.mostSizes[dim]) {
      auto loop = s.create<scf::ForOp>(start, size, s.index(most));
      builder.setInsertionPointToStart(loop.getBody());
      start = loop.getInductionVar();
      size = s.min(s.sub(size, start), most);
    }
    for (Ref &end : ends)
      end.narrow(s, dim, &end == &ends[2] ? s.index(0) : start, size);
  }
  copyAndWait(ends[0], ends[2]);
  copyAndWait(ends[2], ends[1]);
}

static void refuseStrictOrdering(const MosaicOp &op) {
  if (op.integer("strict_ordering", 0) != 0)
    throw op.unsupportedAttribute("strict_ordering");
}

T::Values T::startCopy(const MosaicOp &op) {
  if (op->getNumOperands() > 3)
    throw op.unsupported(" to another chip or core");
  refuseStrictOrdering(op);
  Ref source = refOf(op, op.operand(0)), dest = refOf(op, op.operand(1));
  Value semaphore = semaphoreOf(op, op.operand(2));
  op.require(source.whole && dest.whole && source.element == dest.element &&
                 source.sizes.size() == dest.sizes.size() &&
                 (!source.isStatic() || !dest.isStatic() ||
                  source.paddedBytes || dest.paddedBytes ||
                  source.mostSizes == dest.mostSizes),
             "pair of references");
  if (source.packed || dest.packed)
    throw op.unsupported(" of a reference that is cast to a wider type");
  source.checkBounds(s, gridIndex);
  dest.checkBounds(s, gridIndex);
  Value bytes = dest.signalledBytes(s);
  if (Value given = source.signalledBytes(s);
      !isEqualConstantIntOrValue(given, bytes))
    checkAtStep(s, s.sub(given, bytes), s.index(1),
                "a copy from " + source.name + " to " + dest.name +
                    " has {} bytes at one end and {} at the other",
                {given, bytes}, gridIndex);

  // Padding is not moved, but the wait counts its bytes too.
  bool isPadded = source.paddedBytes || dest.paddedBytes;
  if (isPadded)
    for (size_t dim = 0; dim < dest.sizes.size(); ++dim) {
      Value size = s.min(source.sizes[dim], dest.sizes[dim]);
      source.sizes[dim] = dest.sizes[dim] = size;
      source.mostSizes[dim] = dest.mostSizes[dim] =
          getConstantIntValue(size).value_or(
              std::min(source.mostSizes[dim], dest.mostSizes[dim]));
    }
  if (source.space() == Space::Hbm && dest.space() == Space::Hbm) {
    inScope([&] { copyWithinHbm(source, dest); });
    s.create<tpu::SignalOp>(semaphore, bytes, s.index(0));
    return {};
  }
  s.create<kernel::CopyOp>(source.part(s), dest.part(s), semaphore);
  if (isPadded)
    s.create<tpu::SignalOp>(semaphore, s.sub(bytes, dest.byteSize(s)),
                            s.index(0));
  noteWritten(dest);
  return {};
}

/// It waits for as many bytes as its destination has, whoever sends them.
T::Values T::awaitCopy(const MosaicOp &op) {
  refuseStrictOrdering(op);
  Value semaphore = semaphoreOf(op, op.operand(0));
  s.create<tpu::WaitOp>(semaphore, refOf(op, op.operand(2)).signalledBytes(s));
  return {};
}

T::Values T::useSemaphore(const MosaicOp &op) {
  if (op->getNumOperands() > 2)
    throw op.unsupported(" to another chip or core");
  Value semaphore = semaphoreOf(op, op.operand(0));
  Value count = indexOf(op, op.operand(1));
  if (op.name() == "tpu.sem_wait")
    s.create<tpu::WaitOp>(semaphore, count);
  else
    s.create<tpu::SignalOp>(semaphore, count, s.index(0));
  return {};
}

T::Values T::readSemaphore(const MosaicOp &op) {
  return {s.make<arith::IndexCastOp>(
      builder.getI32Type(),
      s.make<tpu::ReadSemaphoreOp>(builder.getIndexType(),
                                   semaphoreOf(op, op.operand(0))))};
}

} // namespace tpuc::mosaic
