/// Turns a ragged product into a kernel whose grid runs over its pieces, which
/// fusion/RaggedProduct.h explains. The kernel prefetches their table. Its
/// blocks start where a piece starts, and are bounded by the piece's length.

#include "compiler/analysis/Dimensions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"
#include "compiler/kernel/RaggedPieces.h"
#include "compiler/kernel/Tiling.h"

namespace tpuc {
namespace {

using kernel::Role;
using Operand = RaggedProduct::Operand;
constexpr int64_t rowDim = RaggedProduct::rowDim,
                  columnDim = RaggedProduct::columnDim,
                  depthDim = RaggedProduct::depthDim,
                  groupDim = RaggedProduct::groupDim;
/// The number of pieces, and their table.
constexpr size_t prefetchedCount = 2;

/// What one grid step works on, in the kernel's body or in its positions.
class RaggedStep {
public:
  /// The arguments of `block` start with an index along each of `gridDims`.
  RaggedStep(const Scalars &s, const RaggedProduct &product,
             const Blocking &blocking, ArrayRef<int64_t> gridDims, Block &block)
      : s(s), product(product), blocking(blocking),
        hasRaggedRows(product.raggedDim == rowDim), index(3, s.index(0)),
        table(block.getArgument(gridDims.size() + 1)) {
    for (auto [dim, argument] : llvm::zip(gridDims, block.getArguments()))
      index[dim] = argument;
    for (auto [operand, argument] :
         llvm::zip(product.operands(), block.getArguments().drop_front(
                                           gridDims.size() + prefetchedCount)))
      blocks[operand] = argument;
    group = field(RaggedProduct::GroupNumber);
    for (int64_t dim : {rowDim, columnDim, depthDim}) {
      int64_t extent = product.extents[dim], size = blocking.sizes[dim];
      bool isRagged = dim == product.raggedDim;
      starts.push_back(isRagged ? field(RaggedProduct::Start)
                                : s.mul(index[dim], size));
      lengths.push_back(isRagged ? field(RaggedProduct::Length)
                        : extent % size == 0
                            ? s.index(size)
                            : s.min(s.sub(s.index(extent), starts[dim]), size));
    }
    hasWork = s.less(s.index(hasRaggedRows ? -1 : 0),
                     hasRaggedRows ? group : lengths[depthDim]);
  }

  /// A step without work loads nothing, since its inputs have the length 0.
  SmallVector<Value> positions() const {
    SmallVector<Value> all;
    for (const Operand *operand : product.operands()) {
      bool isInput = operand->view.base != nullptr;
      for (int64_t dim : operand->dims) {
        Value start = dim == groupDim
                          ? s.max(group, 0)
                          : s.div(starts[dim], operand->repeats[dim]);
        Value length = dim == groupDim ? s.index(1) : lengths[dim];
        if (isInput && dim == rowDim && product.hasFixedBlocks)
          length = rowsComputed();
        if (isInput && hasRaggedRows)
          length = s.select(hasWork, length, s.index(0));
        bool isBounded =
            isInput ? dim == groupDim || dim == product.raggedDim
                    : operand == &product.result && dim == product.raggedDim;
        all.push_back(isBounded ? s.make<kernel::BoundedOp>(start.getType(),
                                                            start, length)
                                : start);
      }
    }
    return all;
  }

  void buildBody() const {
    int64_t lastDepth =
        ceilDiv(product.extents[depthDim], blocking.sizes[depthDim]) - 1;
    auto isAtEnd = [&](int64_t direction, int64_t step) {
      return hasRaggedRows ? s.equals(index[depthDim], step)
                           : s.differs(group, field(RaggedProduct::GroupNumber,
                                                    direction));
    };
    Value isFirst = isAtEnd(-1, 0), isLast = isAtEnd(1, lastDepth);
    s.when(hasWork, [&] {
      if (product.weights)
        dequantize();
      buildSlices(isFirst, isLast);
    });
    s.when(
        s.both(s.make<arith::XOrIOp>(hasWork, s.boolean(true)), isLast), [&] {
          clear(partOf(product.result,
                       {s.index(0), blocking.sizes[rowDim], lengths[rowDim]}));
        });
  }

private:
  /// Some of the step's rows: `length` from `offset` on, and at most `most`.
  struct Rows {
    Value offset;
    int64_t most;
    Value length;
  };

  /// A fixed block is computed whole, although only the piece's rows are
  /// stored.
  Value rowsComputed() const {
    return product.hasFixedBlocks
               ? s.min(s.sub(s.index(product.extents[rowDim]), starts[rowDim]),
                       blocking.sizes[rowDim])
               : lengths[rowDim];
  }

  Value field(RaggedProduct::PieceField name, int64_t piecesAhead = 0) const {
    return loadPieceField(s, table,
                          s.add(index[product.raggedDim], piecesAhead), name);
  }

  /// Transposing, multiplying and narrowing form a software pipeline, in which
  /// each stage works one slice behind the one before it.
  void buildSlices(Value isFirst, Value isLast) const {
    SmallVector<std::function<void(const Rows &)>, 3> stages;
    if (product.staged)
      stages.push_back([&](const Rows &rows) {
        convert(product.lhs, *product.staged, rows, {rowDim, depthDim});
      });
    size_t matrixStage = stages.size();
    stages.push_back([&](const Rows &rows) { multiply(rows, isFirst); });
    if (product.sums)
      stages.push_back([&](const Rows &rows) {
        s.when(isLast, [&] {
          convert(*product.sums, product.result, rows, {rowDim, columnDim});
        });
      });

    int64_t most = blocking.sizes[rowDim], size = blocking.sliceSize;
    Value length = rowsComputed();
    if (!blocking.isSliced()) {
      for (const auto &stage : stages)
        stage({s.index(0), most, length});
      return;
    }
    // The vector stages go first, since a product may fill the MXUs' queues.
    Shape order = otherDimensions(matrixStage, stages.size());
    order.push_back(static_cast<int64_t>(matrixStage));
    int64_t lag = (std::ssize(stages) - 1) * size;
    s.repeat(s.add(length, lag), most + lag, size, [&](Value at) {
      for (int64_t stage : order) {
        Value offset = s.add(at, -stage * size);
        s.when(s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, offset, length),
               [&] {
                 stages[stage](
                     {offset, size, s.min(s.sub(length, offset), size)});
               });
      }
    });
  }

  /// The elements of an operand's block that belong to these rows of the step.
  Value partOf(const Operand &operand, const Rows &rows) const {
    OpBuilder &builder = s.builder;
    SmallVector<OpFoldResult> offsets, mostSizes, sizes;
    SmallVector<OpFoldResult> zeros(operand.dims.size(),
                                    builder.getIndexAttr(0));
    SmallVector<OpFoldResult> ones(operand.dims.size(),
                                   builder.getIndexAttr(1));
    for (auto [dim, size] :
         llvm::zip(operand.dims, operand.blockShape(blocking.sizes))) {
      offsets.push_back(dim == rowDim ? getAsOpFoldResult(rows.offset)
                                      : zeros[0]);
      mostSizes.push_back(
          builder.getIndexAttr(dim == rowDim ? rows.most : size));
      sizes.push_back(
          dim == groupDim
              ? ones[0]
              : getAsOpFoldResult(dim == rowDim ? rows.length : lengths[dim]));
    }
    // The first subview tells code generation how large the second can be.
    Value slice = s.create<memref::SubViewOp>(blocks.lookup(&operand), offsets,
                                              mostSizes, ones);
    return s.create<memref::SubViewOp>(slice, zeros, sizes, ones);
  }

  AffineMap mapOf(const Operand &operand, ArrayRef<int64_t> loops) const {
    auto indices = llvm::map_to_vector(operand.dims, [&](int64_t dim) {
      return dim == groupDim ? s.builder.getAffineConstantExpr(0)
                             : s.builder.getAffineDimExpr(
                                   llvm::find(loops, dim) - loops.begin());
    });
    return AffineMap::get(loops.size(), 0, indices, s.builder.getContext());
  }

  void clear(Value part) const {
    s.create<linalg::FillOp>(
        s.constant(s.builder.getZeroAttr(getElementTypeOrSelf(part))), part);
  }

  void convert(const Operand &from, const Operand &to, const Rows &rows,
               ArrayRef<int64_t> loops) const {
    s.create<linalg::GenericOp>(
        partOf(from, rows), partOf(to, rows),
        ArrayRef{mapOf(from, loops), mapOf(to, loops)},
        SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel),
        [&](OpBuilder &inner, Location location, ValueRange elements) {
          Scalars lanes(inner, location);
          lanes.create<linalg::YieldOp>(
              lanes.castFloat(elements[0], to.element));
        });
  }

  /// Some of the block's repeats along one dimension: `count` of them from the
  /// one numbered `first` on, which are each `length` long.
  struct Repeats {
    Value first, count, length;
  };

  /// Visits the whole repeats, and then the shorter one that may end a tensor.
  void forRepeats(int64_t dim, function_ref<void(Repeats)> visit) const {
    int64_t full = std::min(product.repeats[dim], blocking.sizes[dim]);
    Value count = s.div(lengths[dim], full);
    auto visitWhole = [&] { visit({s.index(0), count, s.index(full)}); };
    if (product.extents[dim] % full == 0)
      return visitWhole();
    Value rest = s.rem(lengths[dim], full);
    s.when(s.less(s.index(0), count), visitWhole);
    s.when(s.less(s.index(0), rest), [&] { visit({count, s.index(1), rest}); });
  }

  void dequantize() const {
    forRepeats(depthDim, [&](Repeats depth) {
      forRepeats(columnDim,
                 [&](Repeats columns) { dequantize(depth, columns); });
    });
  }

  void dequantize(Repeats depth, Repeats columns) const {
    Shape loops = product.weightLoops(blocking.sizes);
    SmallVector<Value> sizes = {depth.count, depth.length, columns.count,
                                columns.length};
    for (auto [most, size] : llvm::zip(loops, sizes))
      most = getConstantIntValue(size).value_or(most);
    SmallVector<Value> parts;
    for (const Operand *operand : product.dequantized()) {
      Shape strides = product.weightStrides(*operand, blocking.sizes);
      Value offset = s.add(s.mul(depth.first, strides[0]),
                           s.mul(columns.first, strides[2]));
      parts.push_back(s.create<kernel::PartOp>(
          MemRefType::get(loops, operand->element), blocks.lookup(operand),
          s.mul(offset, elementBytesOf(operand->element)), strides, sizes));
    }
    s.create<linalg::GenericOp>(
        ArrayRef(parts).drop_back(), parts.back(),
        SmallVector<AffineMap>(parts.size(),
                               s.builder.getMultiDimIdentityMap(loops.size())),
        SmallVector<utils::IteratorType>(loops.size(),
                                         utils::IteratorType::parallel),
        [&](OpBuilder &inner, Location location, ValueRange elements) {
          linalg::YieldOp::create(
              inner, location,
              inlineRegion(inner, *product.weightBody, elements.drop_back()));
        });
  }

  void multiply(const Rows &rows, Value isFirst) const {
    const Operand &left = *product.multiplied()[0];
    const Operand &right = *product.multiplied()[1];
    const Operand &sums = *product.multiplied()[2];
    SmallVector<Value> factors = {partOf(left, rows), partOf(right, rows)};
    Value totals = partOf(sums, rows);
    s.when(isFirst, [&] { clear(totals); });
    Shape loops = {rowDim, columnDim, depthDim};
    using enum utils::IteratorType;
    auto generic = s.create<linalg::GenericOp>(
        factors, totals,
        ArrayRef{mapOf(left, loops), mapOf(right, loops), mapOf(sums, loops)},
        ArrayRef{parallel, parallel, reduction},
        [&](OpBuilder &inner, Location location, ValueRange elements) {
          Scalars lanes(inner, location);
          lanes.create<linalg::YieldOp>(addProduct(lanes, elements));
        });
    if (!product.usesMxu)
      return;
    generic->setAttr(attr::matrix, s.builder.getUnitAttr());
    generic->setAttr(attr::passes, s.builder.getI64IntegerAttr(product.passes));
  }

  /// `elements` are two factors, and the sum so far.
  static Value addProduct(const Scalars &lanes, ValueRange elements) {
    Value total = elements[2];
    Type type = total.getType();
    auto widened = [&](Value factor) {
      if (isa<FloatType>(type))
        return lanes.castFloat(factor, type);
      return factor.getType() == type
                 ? factor
                 : lanes.make<arith::ExtSIOp>(type, factor);
    };
    Value a = widened(elements[0]), b = widened(elements[1]);
    return isa<FloatType>(type) ? lanes.make<arith::AddFOp>(
                                      total, lanes.make<arith::MulFOp>(a, b))
                                : lanes.add(total, lanes.mul(a, b));
  }

  const Scalars &s;
  const RaggedProduct &product;
  const Blocking &blocking;
  bool hasRaggedRows;
  /// These have an entry for each dimension.
  SmallVector<Value> index, starts, lengths;
  Value table, group, hasWork;
  DenseMap<const Operand *, Value> blocks;
};

kernel::BlockAttr blockOf(Builder &builder, const RaggedProduct &product,
                          const Operand &operand, const Blocking &blocking) {
  int64_t buffers = product.bufferCountOf(operand, blocking);
  if (!operand.view.base && &operand != &product.result)
    return builder.getAttr<kernel::BlockAttr>(Role::Scratch, buffers, 0,
                                              nullptr, nullptr, nullptr, -1);
  const StridedLayout &layout = operand.view.layout;
  return builder.getAttr<kernel::BlockAttr>(
      operand.view.base ? Role::Input : Role::Output, buffers, layout.offset,
      builder.getDenseI64ArrayAttr(layout.shape),
      builder.getDenseI64ArrayAttr(layout.strides), nullptr, -1);
}

} // namespace

void tileRagged(kernel::RaggedProductOp op, const RaggedProduct &product,
                const Blocking &blocking, StringRef name) {
  const Target &target = targetOf(op);
  Location location = op.getLoc();
  OpBuilder builder(op);
  SmallVector<Value> inputs =
      cutIntoPieces(builder, op, product, blocking, (name + "_pieces").str())
          .getResults();

  Shape gridDims, grid;
  for (int64_t dim : blocking.order) {
    int64_t steps = ceilDiv(product.extents[dim], blocking.sizes[dim]);
    if (dim != product.raggedDim && steps == 1)
      continue;
    gridDims.push_back(dim);
    grid.push_back(dim == product.raggedDim ? -1 : steps);
  }
  SmallVector<Attribute> blocks;
  SmallVector<Type> types(grid.size(), builder.getIndexType());
  for (Value prefetched : inputs) {
    blocks.push_back(
        wholeBlockOf(builder.getContext(), Role::Input, shapeOf(prefetched)));
    types.push_back(
        denseBlockType(Space::Smem, shapeOf(prefetched), builder.getI32Type()));
  }
  for (const Operand *operand : product.operands()) {
    blocks.push_back(blockOf(builder, product, *operand, blocking));
    types.push_back(vmemBlockType(target, operand->blockShape(blocking.sizes),
                                  operand->element));
    if (operand->view.base)
      inputs.push_back(operand->view.base);
  }

  OpBuilder inner(builder.getBlock()->getParentOp());
  Scalars s(inner, location);
  auto function = kernel::FuncOp::create(inner, location, name, grid,
                                         builder.getArrayAttr(blocks),
                                         /*exchange=*/nullptr);
  function.setPrefetched(prefetchedCount);
  if (target.cores > 1)
    function.setParallelDims(std::ssize(grid) -
                             (gridDims.back() == depthDim ? 1 : 0));
  // Copying the weights into VMEM early would read those of all groups.
  if (product.rhs.uses(groupDim))
    function.setKeptInHbm(Shape{prefetchedCount + 1});

  auto stepIn = [&](Region &region, ArrayRef<Type> arguments) {
    Block *block =
        inner.createBlock(&region, {}, arguments,
                          SmallVector<Location>(arguments.size(), location));
    return RaggedStep(s, product, blocking, gridDims, *block);
  };
  SmallVector<Value> positions =
      stepIn(function.getPositions(),
             ArrayRef(types).take_front(grid.size() + prefetchedCount))
          .positions();
  // The table has two dimensions, and its one block starts at their origin.
  positions.insert(positions.begin(), 2, s.index(0));
  s.create<kernel::YieldOp>(positions);
  stepIn(function.getBody(), types).buildBody();
  s.create<kernel::YieldOp>(ValueRange());
  for (Region &region : function->getRegions())
    eraseDeadOpsIn(region);

  auto call = kernel::CallOp::create(
      builder, location, op.getType(), name, inputs,
      createEmpty(builder, location, shapeOf(op), product.result.element),
      /*work=*/nullptr, op.getLabel());
  op->replaceAllUsesWith(call);
}

} // namespace tpuc
