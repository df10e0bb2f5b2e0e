#include "compiler/ir/Machine.h"

#include "sim/target/TargetFile.h"

namespace tpuc {

kernel::MachineAttr machineAttr(MLIRContext *context, const Target &target,
                                const Topology &topology) {
  return kernel::MachineAttr::get(
      context, std::make_shared<kernel::Machine>(target, topology));
}

static const kernel::Machine &machineOf(Operation *op) {
  if (auto given = findAround<kernel::MachineAttr>(op, attr::machine))
    return *given.getMachine();
  static const kernel::Machine standard = {
      tpusim::loadTarget(tpusim::defaultTargetName)};
  return standard;
}

const Target &targetOf(Operation *op) { return machineOf(op).target; }
const Topology &topologyOf(Operation *op) { return machineOf(op).topology; }

int64_t precisionPassesOf(Operation *op) {
  auto asked = findAround<IntegerAttr>(op, attr::passes);
  return asked ? asked.getInt() : 1;
}

std::optional<ElementType> findElementType(Type type, bool asUnsigned) {
  using tpusim::ElementKind;
  // These two are by far the most frequent.
  if (isa<Float32Type, BFloat16Type>(type))
    return isa<Float32Type>(type) ? ElementType::F32 : ElementType::BF16;
  if (isa<FloatType>(type)) {
    // MLIR registers a type under a name such as "builtin.bf16".
    StringRef name = type.getAbstractType().getName().split('.').second;
    return tpusim::parseElementType(name, &tpusim::ElementTypeInfo::mlir);
  }
  if (!type.isIntOrIndex())
    return std::nullopt;
  int64_t bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  if (bits == 1)
    return ElementType::Bool;
  ElementKind kind = asUnsigned || type.isUnsignedInteger()
                         ? ElementKind::Unsigned
                         : ElementKind::Signed;
  for (const tpusim::ElementTypeInfo &row : tpusim::elementTypes)
    if (row.kind == kind && row.bits == bits)
      return row.type;
  return std::nullopt;
}

ElementType elementTypeOf(Type type, bool asUnsigned) {
  return findElementType(getElementTypeOrSelf(type), asUnsigned)
      .value_or(ElementType::I64);
}

int64_t elementBytesOf(Type type) {
  return tpusim::byteSizeOf(elementTypeOf(type));
}

VmemLayout::VmemLayout(const Target &target, ArrayRef<int64_t> shape,
                       int64_t elementBytes)
    : strides(shape.size()), bytes(elementBytes) {
  for (size_t dim = shape.size(); dim-- > 0;)
    strides[dim] = std::exchange(bytes, bytes * shape[dim]);
  // Narrow types pack several rows into one sublane.
  int64_t rows = target.vector.sublanes * ceilDiv(4, elementBytes);
  bytes = roundUp(bytes, rows * target.vector.lanes * elementBytes);
}

VmemLayout::VmemLayout(const Target &target, ArrayRef<int64_t> shape,
                       ElementType type)
    : VmemLayout(target, shape, tpusim::byteSizeOf(type)) {
  bytes = ceilDiv(bytes, packingOf(type));
}

Shape paddedShapeOf(const Target &target, MemRefType block) {
  Shape shape(block.getShape());
  if (shape.empty() || spaceOf(block) != Space::Vmem)
    return shape;
  int64_t packing = ceilDiv(4, elementBytesOf(block));
  if (shape.size() == 1)
    return {roundUp(shape[0], target.vector.lanes * packing)};
  int64_t &rows = shape[shape.size() - 2];
  rows =
      roundUp(rows, std::clamp(static_cast<int64_t>(llvm::PowerOf2Ceil(rows)),
                               packing, target.vector.sublanes * packing));
  shape.back() = roundUp(shape.back(), target.vector.lanes);
  return shape;
}

int64_t bufferBytesOf(const Target &target, MemRefType block) {
  if (isa<StridedLayoutAttr>(block.getLayout()))
    return VmemLayout(target, block.getShape(), elementTypeOf(block)).bytes;
  return roundUp(tpusim::byteSizeOf(elementTypeOf(block),
                                    productOf(paddedShapeOf(target, block))),
                 8);
}

MemRefType denseBlockType(Space space, ArrayRef<int64_t> shape, Type element) {
  return MemRefType::get(shape, element, AffineMap(),
                         Builder(element.getContext())
                             .getI64IntegerAttr(static_cast<int64_t>(space)));
}

MemRefType vmemBlockType(const Target &target, ArrayRef<int64_t> shape,
                         Type element) {
  int64_t elementBytes = elementBytesOf(element);
  Shape strides = VmemLayout(target, shape, elementBytes).strides;
  for (int64_t &stride : strides)
    stride /= elementBytes;
  Builder builder(element.getContext());
  return MemRefType::get(
      shape, element, StridedLayoutAttr::get(element.getContext(), 0, strides),
      builder.getI64IntegerAttr(static_cast<int64_t>(Space::Vmem)));
}

Space spaceOf(MemRefType type) {
  return static_cast<Space>(type.getMemorySpaceAsInt());
}

} // namespace tpuc
