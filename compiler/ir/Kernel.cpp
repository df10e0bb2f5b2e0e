#include "compiler/ir/Kernel.h"

#include "sim/isa/Isa.h"

#include "compiler/ir/KernelDialect.cpp.inc"
#include "compiler/ir/KernelEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/ir/KernelAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/ir/KernelOps.cpp.inc"

namespace tpuc::kernel {

using namespace mlir;

void KernelDialect::initialize() {
  addAttributes<BlockAttr, BlockingAttr, BuffersAttr, ExchangeAttr, LayoutAttr,
                MachineAttr, ScheduleAttr, ShardingAttr, TierAttr, UseAttr,
                WorkAttr>();
  addOperations<
#define GET_OP_LIST
#include "compiler/ir/KernelOps.cpp.inc"
      >();
}

void ControlOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getAsserts())
    effects.emplace_back(MemoryEffects::Write::get());
}

static LogicalResult verifyView(Operation *op, ShapedType whole,
                                ShapedType view, int64_t offset,
                                ArrayRef<int64_t> strides) {
  if (std::ssize(strides) != view.getRank() ||
      whole.getElementType() != view.getElementType())
    return op->emitOpError("needs one element type, and a stride for each "
                           "dimension");
  int64_t first = offset, last = offset;
  for (auto [size, stride] : llvm::zip(view.getShape(), strides))
    (stride < 0 ? first : last) += (size - 1) * stride;
  if (view.getNumElements() > 0 &&
      (first < 0 || last >= whole.getNumElements()))
    return op->emitOpError("reaches outside its tensor");
  return success();
}

LogicalResult ViewOp::verify() {
  return verifyView(*this, getSource().getType(), getType(),
                    getOffsetAttr().getInt(), getStrides());
}

LogicalResult UpdateOp::verify() {
  return verifyView(*this, getType(), getValue().getType(),
                    getOffsetAttr().getInt(), getStrides());
}

LogicalResult RaggedProductOp::verify() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape();
  ArrayRef<int64_t> rhs = getRhs().getType().getShape();
  ShapedType sizes = getSizes().getType();
  if (lhs.size() != 2 || rhs.size() < 2 || sizes.getRank() != 2 ||
      sizes.getNumElements() == 0)
    return emitOpError("needs matrices, and at least one span of one group");
  SmallVector<int64_t> weights = {lhs[1], rhs.back()};
  SmallVector<int64_t> result = {lhs[0], rhs.back()};
  SmallVector<int64_t> &grouped = hasRaggedDepth() ? result : weights;
  grouped.insert(grouped.begin(), sizes.getNumElements());
  int64_t ragged = lhs[hasRaggedDepth() ? 1 : 0];
  if (rhs != ArrayRef(weights) || getType().getShape() != ArrayRef(result) ||
      ragged % sizes.getDimSize(0) != 0)
    return emitOpError("has shapes that do not fit together");
  if (getWeight().getOps().empty()
          ? !getModifiers().empty()
          : getWeight().getNumArguments() != getModifiers().size() + 1)
    return emitOpError("must compute its weights from rhs and each modifier");
  SmallVector<int64_t> coarse(rhs);
  if (std::optional<ArrayRef<int64_t>> repeats = getRepeats()) {
    if (repeats->size() != 2 || std::ranges::min(*repeats) < 1)
      return emitOpError(
          "needs positive repeats for the depth and the columns");
    for (auto [extent, repeat] :
         llvm::zip(MutableArrayRef(coarse).take_back(2), *repeats))
      extent = llvm::divideCeilSigned(extent, repeat);
  }
  for (Type modifier : getModifiers().getTypes()) {
    ArrayRef<int64_t> shape = cast<ShapedType>(modifier).getShape();
    if (shape.size() != rhs.size() ||
        llvm::any_of(llvm::seq(shape.size()), [&](size_t dim) {
          return shape[dim] != rhs[dim] && shape[dim] != coarse[dim];
        }))
      return emitOpError("needs modifiers of the shape of rhs, or of one "
                         "element for each of its repeats");
  }
  if (ragged > INT32_MAX)
    return emitOpError("cannot have a ragged dimension of 2^31 or more");
  return success();
}

static bool haveOneShape(TypeRange types) {
  return !types.empty() &&
         llvm::all_equal(llvm::map_range(types, [](Type type) {
           return cast<ShapedType>(type).getShape();
         }));
}

LogicalResult TakeOp::verify() {
  ArrayRef<int64_t> source = getSource().getType().getShape();
  ArrayRef<int64_t> indices = getIndices().getType().getShape();
  if (!haveOneShape(getOperands().drop_front().getTypes()) ||
      indices[0] != source[0] ||
      getType().getShape() !=
          ArrayRef<int64_t>{source[0], source[1], indices[1], source[3]})
    return emitOpError("has tensors whose shapes do not match");
  if (getCombiner().empty()
          ? indices[2] != 1 ||
                getType().getElementType() != getElementTypeOrSelf(getSource())
          : !getInitial() ||
                getCombiner().getNumArguments() != getNumOperands())
    return emitOpError("has tensors that do not match its combiner");
  return success();
}

LogicalResult ScanOp::verify() {
  auto states = std::ssize(getSources());
  auto areWithin = [](ArrayRef<int64_t> numbers, int64_t first, int64_t end) {
    return llvm::all_of(numbers,
                        [&](int64_t n) { return n >= first && n < end; });
  };
  if (!haveOneShape(getOperandTypes()) || !haveOneShape(getResultTypes()) ||
      !areWithin(getSources(), -1, getNumOperands()) ||
      !areWithin(getKept(), 0, states) || getKept().size() != getNumResults() ||
      getCombiner().getNumArguments() != 2 * states ||
      (getInitial() && std::ssize(*getInitial()) != states))
    return emitOpError("has tensors that do not match its state");
  return success();
}

LogicalResult SortOp::verify() {
  if (!haveOneShape(getOperandTypes()) || !haveOneShape(getResultTypes()) ||
      getNumResults() != getNumOperands() + (getHasPositions() ? 0 : 1) ||
      getComparator().getNumArguments() != 2 * getNumResults())
    return emitOpError("has tensors that do not match its comparator");
  if (getKept() < 1 || getKept() > getRun())
    return emitOpError("must keep from one element to the whole run");
  return success();
}

template <typename... Callees>
static LogicalResult verifyCallee(Operation *op, SymbolTableCollection &symbols,
                                  FlatSymbolRefAttr name) {
  if (isa_and_nonnull<Callees...>(symbols.lookupNearestSymbolFrom(op, name)))
    return success();
  return op->emitOpError("cannot call ") << name;
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCallee<FuncOp>(*this, symbols, getCalleeAttr());
}

LogicalResult InvokeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCallee<FuncOp, func::FuncOp>(*this, symbols, getCalleeAttr());
}

LogicalResult ControlOp::verifySymbolUses(SymbolTableCollection &symbols) {
  for (auto body : getBodies().getAsRange<FlatSymbolRefAttr>())
    if (failed(verifyCallee<func::FuncOp>(*this, symbols, body)))
      return failure();
  return success();
}

LogicalResult CollectiveOp::verify() {
  if (std::max(getExchange().getSourceDim(), getExchange().getDestDim()) >=
          getType().getRank() ||
      getType().getElementType() != getSource().getType().getElementType())
    return emitOpError(
        "needs one element type, and dimensions that its tensors have");
  bool isRagged = getExchange().getPattern() == Pattern::AllToAll &&
                  getExchange().getSourceDim() < 0;
  if (getRagged().size() != (isRagged ? 2 : 0))
    return emitOpError(
        "needs a table and an output if, and only if, it is ragged");
  return success();
}

SmallVector<func::FuncOp> ControlOp::getFunctions() {
  return llvm::map_to_vector(
      getBodies().getAsRange<FlatSymbolRefAttr>(), [&](FlatSymbolRefAttr name) {
        return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(*this, name);
      });
}

Value lookIntoGroup(Value tensor) {
  auto group = tensor.getDefiningOp<GroupOp>();
  return group ? group.getReturned()[cast<OpResult>(tensor).getResultNumber()]
               : tensor;
}

LogicalResult GroupOp::verifyRegions() {
  for (Operation &op : getOps())
    if (!isa<linalg::GenericOp, ViewOp, tensor::PadOp, UpdateOp, ReturnOp>(op))
      return op.emitOpError("cannot be part of a fusion group");
  auto isInside = [&](Value value) {
    return value.getParentRegion() == &getBody();
  };
  if (getMembers().empty() || getReturned().getTypes() != getResultTypes() ||
      !llvm::all_of(getReturned(), isInside))
    return emitOpError("needs a member, and must compute each of its results");
  return success();
}

size_t FuncOp::getTensorCount() {
  return llvm::count_if(getBlocks().getAsRange<BlockAttr>(), [](BlockAttr b) {
    return b.getRole() != Role::Scratch && b.getAlias() < 0;
  });
}

std::optional<size_t> FuncOp::getTensorOf(size_t block) {
  if (getBlock(block).getRole() == Role::Scratch)
    return std::nullopt;
  return getBlock(block).getAlias() < 0 ? block : getBlock(block).getAlias();
}

ValueRange FuncOp::getPositionsOf(size_t block) {
  auto countOf = [&](size_t number) {
    return getBlock(number).getBuffers() == 0
               ? 0
               : cast<MemRefType>(getBlockArgument(number).getType()).getRank();
  };
  int64_t first = 0;
  for (size_t earlier = 0; earlier < block; ++earlier)
    first += countOf(earlier);
  return getPositions().front().back().getOperands().slice(first,
                                                           countOf(block));
}

BlockArgument FuncOp::addScratch(MemRefType type, Location location) {
  OpBuilder builder(getPositions().front().getTerminator());
  SmallVector<Attribute> blocks(getBlocks().getValue());
  blocks.push_back(
      BlockAttr::get(getContext(), Role::Scratch, 1, 0, {}, {}, {}, -1));
  setBlocksAttr(builder.getArrayAttr(blocks));
  Value zero = arith::ConstantIndexOp::create(builder, location, 0);
  cast<YieldOp>(getPositions().front().back())
      .getValuesMutable()
      .append(SmallVector<Value>(type.getRank(), zero));
  return getBody().addArgument(type, location);
}

SpanOp spanOf(FuncOp function) {
  auto spans = function.getPositions().getOps<SpanOp>();
  return spans.empty() ? nullptr : *spans.begin();
}

LogicalResult SpanOp::verifyRegions() {
  auto function = cast<FuncOp>((*this)->getParentOp());
  ArrayRef<int64_t> grid = function.getGrid();
  if (grid.empty() || std::ranges::min(grid) < 1 ||
      function.getParallelDims() == std::ssize(grid))
    return emitOpError(
        "needs a static grid whose last dimension is not parallel");
  if (getBody().getNumArguments() != grid.size() + function.getPrefetched() ||
      getBody().front().back().getNumOperands() != 2)
    return emitOpError("must map a grid index and the prefetched blocks to a "
                       "first element and an end");
  return success();
}

LogicalResult FuncOp::verify() {
  size_t gridRank = getGrid().size();
  if (llvm::count_if(getGrid(), [](int64_t steps) { return steps < 1; }) >
          getPrefetched() ||
      llvm::is_contained(getGrid(), 0))
    return emitOpError("has an empty grid");
  size_t indices = gridRank + (spanOf(*this) ? 2 : 0);
  if (getPositions().getNumArguments() != indices + getPrefetched() ||
      getBody().getNumArguments() != indices + getBlocks().size())
    return emitOpError("needs an argument for each grid dimension and block");

  auto isBlock = [&](size_t number) { return number < getBlocks().size(); };
  if (getParallelDims() > std::ssize(getGrid()) ||
      !llvm::all_of(
          llvm::concat<const int64_t>(getKeptInHbm(), getStoredOnce()),
          isBlock) ||
      (!getHomes().empty() && getHomes().size() != getTensorCount()) ||
      (!getTiles().empty() && getTiles().size() != 4 * getTensorCount()) ||
      getLifetimes().size() > getBlocks().size())
    return emitOpError("names a dimension, a block or a tensor that it lacks");
  if (llvm::any_of(getHomes(), [](size_t home) {
        return home >= std::size(tpusim::spaceNames);
      }))
    return emitOpError("has a home that is no memory space");
  if ((getWaits() || getLandsAnyTime()) && !getExchange())
    return emitOpError("has the flags of a collective, but no exchange");

  int64_t positionCount = 0;
  Role previous = Role::Input;
  for (size_t i = 0; i < getBlocks().size(); ++i) {
    BlockAttr block = getBlock(i);
    auto type = dyn_cast<MemRefType>(getBlockArgument(i).getType());
    if (!type || !type.hasStaticShape())
      return emitOpError("needs a static memref for block ") << i;
    if (block.getAlias() >= static_cast<int64_t>(getTensorCount()))
      return emitOpError("has no output for the alias of block ") << i;
    Role rank = block.getAlias() < 0 ? block.getRole() : Role::Scratch;
    if (rank < std::exchange(previous, rank))
      return emitOpError("must list inputs, then outputs, then scratch");
    if (block.getBuffers() < 0 || block.getBuffers() > 3)
      return emitOpError("needs 0 to 3 buffers for block ") << i;
    if (block.getBuffers() == 0)
      continue;
    positionCount += type.getRank();
    if (block.getRole() != Role::Scratch &&
        (!block.getSizes() || block.getSizes().size() != type.getRank() ||
         !block.getStrides() || block.getStrides().size() != type.getRank()))
      return emitOpError("needs a size and a stride for each dimension of "
                         "block ")
             << i;
  }
  Block &positions = getPositions().front();
  if (positions.empty() || positions.back().getNumOperands() != positionCount)
    return emitOpError("must yield ") << positionCount << " positions";
  return success();
}

} // namespace tpuc::kernel
