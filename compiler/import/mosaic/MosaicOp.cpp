#include "compiler/import/mosaic/MosaicKernel.h"

namespace tpuc::mosaic {

/// These keep products of extents, strides and indices far from overflow.
static constexpr int64_t maxElements = 1LL << 40;
static constexpr int64_t maxVectorElements = 1LL << 28;

StringRef MosaicOp::name() const {
  StringRef name = op->getName().getStringRef();
  name.consume_front("stable_mosaic.");
  return name;
}

KernelError MosaicOp::error(const Twine &cause) const {
  return {op->getLoc(), cause.str()};
}

KernelError MosaicOp::unsupported(const Twine &detail) const {
  return error("unsupported operation '" + name() + "'" + detail +
               " in a kernel");
}

KernelError MosaicOp::unsupportedAttribute(const Twine &attribute) const {
  return error("unsupported attribute '" + attribute + "' of '" + name() +
               "' in a kernel");
}

void MosaicOp::checkAttributes(KnownAttributes known) const {
  for (NamedAttribute attribute : op->getAttrDictionary())
    if (StringRef given = attribute.getName().strref();
        !isAmong(given, known.obeyed) && !isAmong(given, known.harmless))
      throw unsupportedAttribute(given);
}

void MosaicOp::require(bool holds, const Twine &what) const {
  if (!holds)
    throw error("'" + name() + "' has an invalid " + what);
}

Value MosaicOp::operand(size_t number) const {
  require(number < op->getNumOperands(), "number of operands");
  return op->getOperand(number);
}

ValueRange MosaicOp::group(size_t number) const {
  Shape sizes = integers("operandSegmentSizes");
  require(llvm::all_of(sizes, [](int64_t size) { return size >= 0; }) &&
              std::reduce(sizes.begin(), sizes.end()) == op->getNumOperands(),
          "number of operands");
  if (number >= sizes.size())
    return {};
  return op->getOperands().slice(
      std::reduce(sizes.begin(), sizes.begin() + number), sizes[number]);
}

Block &MosaicOp::body(size_t number) const {
  require(number < op->getNumRegions() && op->getRegion(number).hasOneBlock() &&
              !op->getRegion(number).front().empty(),
          "body");
  return op->getRegion(number).front();
}

Shape MosaicOp::integers(StringRef attribute) const {
  Shape all;
  auto add = [&](Attribute entry) {
    auto number = dyn_cast<IntegerAttr>(entry);
    require(number && number.getValue().isSignedIntN(64), attribute);
    all.push_back(number.getType().isInteger(1)
                      ? static_cast<int64_t>(number.getValue().isOne())
                      : number.getValue().getSExtValue());
  };
  if (Attribute value = op->getAttr(attribute))
    llvm::TypeSwitch<Attribute>(value)
        .Case<DenseI64ArrayAttr, DenseI32ArrayAttr>(
            [&](auto array) { llvm::append_range(all, array.asArrayRef()); })
        .Case([&](ArrayAttr list) { llvm::for_each(list, add); })
        .Default(add);
  for (int64_t number : all)
    require(llvm::isInt<32>(number) || ShapedType::isDynamic(number),
            attribute);
  return all;
}

int64_t MosaicOp::integer(StringRef attribute,
                          std::optional<int64_t> orElse) const {
  Shape all = integers(attribute);
  if (all.empty() && orElse)
    return *orElse;
  require(all.size() == 1 && !ShapedType::isDynamic(all[0]), attribute);
  return all[0];
}

std::string MosaicOp::choice(StringRef attribute) const {
  return contentOf(op->getAttr(attribute));
}

std::string MosaicOp::choice(StringRef attribute,
                             ArrayRef<StringRef> known) const {
  std::string given = choice(attribute);
  if (op->hasAttr(attribute) && !llvm::is_contained(known, given))
    throw unsupportedAttribute(attribute + " = " + given);
  return given;
}

Type MosaicOp::convert(Type type) const {
  auto spelled = [&] {
    std::string text;
    llvm::raw_string_ostream(text) << type;
    return text;
  };
  Type element = getElementTypeOrSelf(type);
  if (!findElementType(element))
    throw error("unsupported type " + spelled() + " in a kernel");
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return type;
  bool isRef = isa<MemRefType>(type);
  // An access may add a dimension to those of its block.
  bool fits = shaped.hasRank() && shaped.getRank() < tpusim::maxRank;
  int64_t elements = 1;
  for (int64_t extent : fits ? shaped.getShape() : ArrayRef<int64_t>())
    fits &= (isRef && ShapedType::isDynamic(extent)) ||
            (extent > 0 && !llvm::MulOverflow(elements, extent, elements) &&
             elements <= (isRef ? maxElements : maxVectorElements));
  if (!fits)
    throw error("unsupported shape in a kernel: " + spelled() +
                " is empty, too large, or has too many dimensions");
  return isRef ? type : RankedTensorType::get(shaped.getShape(), element);
}

Type MosaicOp::resultType(size_t number) const {
  require(number < op->getNumResults(), "number of results");
  return convert(op->getResult(number).getType());
}

std::string contentOf(Attribute attribute) {
  StringRef text;
  if (auto ours = dyn_cast_or_null<StringAttr>(attribute))
    text = ours.strref();
  else if (auto foreign = dyn_cast_or_null<OpaqueAttr>(attribute))
    text = foreign.getAttrData();
  return text.split('<').second.rsplit('>').first.str();
}

SmallVector<Shape> listsIn(Attribute attribute) {
  SmallVector<Shape> lists;
  std::string content = contentOf(attribute);
  for (StringRef rest = content; rest.contains('[');) {
    StringRef inside;
    std::tie(inside, rest) = rest.split('[').second.split(']');
    Shape &list = lists.emplace_back();
    for (StringRef entry : llvm::split(inside, ','))
      if (int32_t number = -1; !entry.trim().empty())
        list.push_back(entry.trim().getAsInteger(10, number) ? -1 : number);
  }
  return lists;
}

std::optional<Space> memorySpaceOf(const MosaicOp &op, MemRefType type) {
  std::string name = contentOf(type.getMemorySpace());
  if (name == "semaphore_mem")
    return std::nullopt;
  if (name == "any" || name == "hbm")
    return Space::Hbm;
  if (name == "smem")
    return Space::Smem;
  if (name == "vmem")
    return Space::Vmem;
  throw op.error("unsupported memory space '" + name + "' in a kernel");
}

} // namespace tpuc::mosaic
