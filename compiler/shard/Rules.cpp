#include "compiler/shard/Rules.h"

#include "compiler/analysis/Dimensions.h"
#include "compiler/builders/StablehloBuilder.h"
#include "compiler/collectives/HostOffload.h"

namespace tpuc::shard {

using namespace stablehlo;

SmallVector<Value> tensorsOf(Operation *op) {
  SmallVector<Value> tensors(op->getOperands());
  llvm::append_range(tensors, op->getResults());
  return tensors;
}

bool isFilledWith(Value tensor, int number) {
  while (isa_and_nonnull<BroadcastInDimOp, ConvertOp, ReshapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto constant = tensor.getDefiningOp<ConstantOp>();
  auto splat =
      constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!splat)
    return false;
  return isa<FloatType>(splat.getElementType())
             ? splat.getSplatValue<APFloat>().convertToDouble() == number
             : splat.getSplatValue<APInt>() == number;
}

namespace {

/// Builds the rule of one op. Ops are verified only later, when they are
/// lowered, so any attribute may be out of range here. If one is, `isValid`
/// becomes false and the op gets no factors.
class RuleBuilder {
public:
  explicit RuleBuilder(Operation *op) : op(op), result(op->getNumOperands()) {
    for (Value value : tensorsOf(op)) {
      shapes.push_back(shapeOf(value));
      rule.ties.emplace_back(shapes.back().size(), -1);
    }
  }

  Rule run() && {
    Rule whole = rule;
    if (op->getNumResults() > 0)
      describe();
    return isValid ? std::move(rule) : whole;
  }

private:
  /// A dimension of one of the op's tensors: the tensor's number, then the
  /// dimension's.
  using Place = std::pair<size_t, int64_t>;
  using Places = SmallVector<Place, 4>;

  int64_t rankOf(size_t tensor) const { return std::ssize(shapes[tensor]); }
  int64_t extentAt(Place place) {
    auto [tensor, dim] = place;
    isValid &= dim >= 0 && dim < rankOf(tensor);
    return isValid ? shapes[tensor][dim] : 0;
  }
  static int64_t at(ArrayRef<int64_t> list, int64_t index,
                    int64_t otherwise = -1) {
    return index < std::ssize(list) ? list[index] : otherwise;
  }

  void addFactor(ArrayRef<Place> places, Rule::Factor factor) {
    if (factor.size < 2)
      return;
    for (auto [tensor, dim] : places) {
      isValid &= extentAt({tensor, dim}) % factor.size == 0;
      if (isValid)
        isValid =
            std::exchange(rule.ties[tensor][dim], rule.factors.size()) < 0;
    }
    rule.factors.push_back(factor);
  }

  /// Ties dimensions to one new factor, provided that they have the same size.
  void tie(const Places &places, bool reduces = false) {
    int64_t size = extentAt(places.front());
    if (llvm::all_of(places,
                     [&](Place place) { return extentAt(place) == size; }))
      addFactor(places, {size, false, reduces});
  }

  /// Ties dimension i of all the op's tensors together, for each i, as suits an
  /// elementwise op. Scalars, and dimensions that `staysWhole`, are left out.
  void alike(function_ref<bool(int64_t)> staysWhole = nullptr) {
    for (int64_t dim = 0; dim < rankOf(result); ++dim) {
      Places places;
      for (size_t tensor = 0; tensor < shapes.size(); ++tensor)
        if (rankOf(tensor) > 0)
          places.emplace_back(tensor, dim);
      if (!staysWhole || !staysWhole(dim))
        tie(places);
    }
  }
  void alikeBut(ArrayRef<int64_t> dims) {
    alike([&](int64_t dim) { return llvm::is_contained(dims, dim); });
  }
  void alikeBefore(int64_t end) {
    alike([&](int64_t dim) { return dim >= end; });
  }

  void describe() {
    int64_t rank = rankOf(result);
    llvm::TypeSwitch<Operation *>(op)
        .Case<BroadcastInDimOp, ReshapeOp, TransposeOp, DotGeneralOp,
              ConvolutionOp, ReduceOp, GatherOp, ScatterOp, chlo::RaggedDotOp>(
            [&](auto typed) { describe(typed); })
        .Case([&](BitcastConvertOp) { alikeBefore(std::min(rank, rankOf(0))); })
        .Case<CholeskyOp, TriangularSolveOp>(
            [&](auto) { alikeBefore(rank - 2); })
        .Case([&](chlo::TopKOp) { alikeBefore(rank - 1); })
        .Case([&](ReverseOp reverse) { alikeBut(reverse.getDimensions()); })
        .Case([&](ConcatenateOp join) {
          alikeBut(join.getDimensionAttr().getInt());
        })
        .Case([&](AllToAllOp all) {
          alikeBut(all.getSplitDimensionAttr().getInt());
        })
        .Case([&](SortOp sort) {
          auto dim = static_cast<int64_t>(sort.getDimension());
          alikeBut(dim < 0 ? dim + rank : dim);
        })
        .Case([&](ConstantOp constant) {
          if (isa<SplatElementsAttr>(constant.getValue()))
            alike();
        })
        .Case([&](IotaOp iota) {
          isValid = iota.getIotaDimension() < shapes[result].size();
          alike();
        })
        .Case([&](SliceOp slice) {
          alike([&](int64_t dim) {
            return at(slice.getStartIndices(), dim) != 0 ||
                   at(slice.getLimitIndices(), dim) != shapes[result][dim];
          });
        })
        .Case([&](DynamicSliceOp slice) {
          alike([&](int64_t dim) {
            return at(slice.getSliceSizes(), dim) != shapes[result][dim];
          });
        })
        .Case([&](PadOp pad) {
          alike([&](int64_t dim) {
            return at(pad.getEdgePaddingLow(), dim) != 0 ||
                   at(pad.getInteriorPadding(), dim) != 0;
          });
        })
        .Case<ReduceWindowOp, SelectAndScatterOp>(
            [&](auto) { alike([&](int64_t dim) { return hasWindow(dim); }); })
        .Case<DynamicUpdateSliceOp, sdy::ShardingConstraintOp, sdy::ReshardOp,
              AllGatherOp, AllReduceOp, CollectiveBroadcastOp,
              CollectivePermuteOp, ReduceScatterOp>([&](auto) { alike(); })
        .Default([&](auto) {
          if (op->hasTrait<Pointwise>() || isPlacement(op))
            alike();
        });
  }

  bool hasWindow(int64_t dim) const {
    auto padding = op->getAttrOfType<DenseIntElementsAttr>("padding");
    if (padding && 2 * dim < padding.size() &&
        padding.getValues<int64_t>()[2 * dim] != 0)
      return true;
    for (StringRef name :
         {"window_dimensions", "window_strides", "base_dilations"})
      if (auto list = op->getAttrOfType<DenseI64ArrayAttr>(name);
          list && at(list, dim, 1) != 1)
        return true;
    return false;
  }

  void describe(BroadcastInDimOp broadcast) {
    ArrayRef<int64_t> dims = broadcast.getBroadcastDimensions();
    for (int64_t dim = 0; dim < rankOf(result); ++dim) {
      Places places = {{result, dim}};
      if (const auto *from = llvm::find(dims, dim);
          from != dims.end() && extentAt({0, from - dims.begin()}) != 1)
        places.emplace_back(0, from - dims.begin());
      tie(places);
    }
  }

  void describe(TransposeOp transpose) {
    for (auto [dim, from] : llvm::enumerate(transpose.getPermutation()))
      tie({{0, from}, {result, dim}});
  }

  /// A dimension of the operand and one of the result start at the same element
  /// if the dimensions before each have the same product. Their common major
  /// part is a factor. So [8, 64] to [2, 256] has one factor, of size 2.
  void describe(ReshapeOp /*unused*/) {
    ArrayRef<int64_t> from = shapes[0], to = shapes[result];
    for (int64_t i = 0; i < rankOf(0); ++i)
      for (int64_t j = 0; j < rankOf(result); ++j)
        if (productOf(from.take_front(i)) == productOf(to.take_front(j)) &&
            productOf(from) > 0)
          addFactor({{0, i}, {result, j}},
                    {std::gcd(from[i], to[j]), from[i] != to[j]});
  }

  void describe(DotGeneralOp dot) {
    RecordAttr numbers = dot.getDotDimensionNumbers();
    std::array batching = {numbers.list("lhs_batching_dimensions"),
                           numbers.list("rhs_batching_dimensions")};
    std::array contracting = {numbers.list("lhs_contracting_dimensions"),
                              numbers.list("rhs_contracting_dimensions")};
    int64_t next = 0;
    for (auto [left, right] : llvm::zip(batching[0], batching[1]))
      tie({{0, left}, {1, right}, {result, next++}});
    for (size_t side : {0, 1})
      for (int64_t dim : otherDimensions(batching[side], rankOf(side)))
        if (!llvm::is_contained(contracting[side], dim))
          tie({{side, dim}, {result, next++}});
    for (auto [left, right] : llvm::zip(contracting[0], contracting[1]))
      tie({{0, left}, {1, right}}, /*reduces=*/true);
  }

  /// As for a dense product, except that the ragged dimension and the groups
  /// stay whole, since only data says which rows belong to which group.
  void describe(chlo::RaggedDotOp dot) {
    RecordAttr numbers = dot.getRaggedDotDimensionNumbers();
    ArrayRef<int64_t> ragged = numbers.list("lhs_ragged_dimensions");
    ArrayRef<int64_t> grouped = numbers.list("rhs_group_dimensions");
    std::array contracting = {numbers.list("lhs_contracting_dimensions"),
                              numbers.list("rhs_contracting_dimensions")};
    isValid = rankOf(2) == 1 && numbers.list("lhs_batching_dimensions").empty();
    int64_t next = grouped.empty() ? 1 : 0;
    for (int64_t dim : otherDimensions(contracting[0], rankOf(0))) {
      if (!llvm::is_contained(ragged, dim))
        tie({{0, dim}, {result, next}});
      ++next;
    }
    for (int64_t dim : otherDimensions(contracting[1], rankOf(1)))
      if (!llvm::is_contained(grouped, dim))
        tie({{1, dim}, {result, next++}});
    for (auto [left, right] : llvm::zip(contracting[0], contracting[1]))
      if (!llvm::is_contained(ragged, left))
        tie({{0, left}, {1, right}}, /*reduces=*/true);
  }

  /// The spatial dimensions get no factor, because sharding them would need a
  /// halo exchange.
  void describe(ConvolutionOp convolution) {
    auto placeOf = [&](size_t tensor, int64_t role) -> Place {
      std::array names = {"input", "kernel", "output"};
      return {tensor,
              at(convolution.getDimensionNumbers().list(names[tensor]), role)};
    };
    int64_t featureGroups = convolution.getFeatureGroupCountAttr().getInt();
    int64_t batchGroups = convolution.getBatchGroupCountAttr().getInt();
    tie({placeOf(0, 0), placeOf(result, 0)});
    tie({placeOf(0, 1), placeOf(1, 0)}, /*reduces=*/true);
    if (featureGroups == 1 && batchGroups == 1)
      tie({placeOf(1, 1), placeOf(result, 1)});
    else if (batchGroups == 1)
      addFactor({placeOf(0, 1), placeOf(1, 1), placeOf(result, 1)},
                {featureGroups, true});
  }

  /// Whether chips can each reduce a part, and then combine their results.
  /// Every chip starts from the initial value, so applying that value several
  /// times must not change the result.
  bool combinesParts(ReduceOp reduce) {
    Operation *combiner = findCombiner(reduce.getBody());
    if (!combiner || result != 2 ||
        getElementTypeOrSelf(op->getOperand(0)) !=
            getElementTypeOrSelf(op->getOperand(1)))
      return false;
    rule.combiner = combiner->getName().stripDialect();
    return !isa<AddOp, XorOp, MultiplyOp>(combiner) ||
           isFilledWith(op->getOperand(1), isa<MultiplyOp>(combiner) ? 1 : 0);
  }

  void describe(ReduceOp reduce) {
    size_t count = op->getNumResults();
    isValid = result == 2 * count && rankOf(count) == 0;
    int64_t kept = 0;
    for (int64_t dim = 0; dim < rankOf(0) && isValid; ++dim) {
      if (llvm::is_contained(reduce.getDimensions(), dim)) {
        if (combinesParts(reduce))
          tie({{0, dim}}, /*reduces=*/true);
        continue;
      }
      Places places;
      for (size_t i = 0; i < count; ++i)
        places.append({{i, dim}, {result + i, kept}});
      tie(places);
      ++kept;
    }
  }

  /// Builds the rule of a gather or a scatter. `slices` is the number of the
  /// gather's result, or of the scatter's updates. `tables` has the numbers of
  /// the indexed operand and of the scatter's result.
  void describeIndexing(size_t slices, ArrayRef<size_t> tables,
                        bool splitsIndices) {
    constexpr size_t indices = 1;
    Indexing numbers = Indexing::of(op);
    bool gathers = isa<GatherOp>(op);
    auto inTables = [&](int64_t dim, Places places = {}) {
      for (size_t table : tables)
        places.emplace_back(table, dim);
      return places;
    };
    Shape indexDims = otherDimensions(numbers.vectorDim, rankOf(indices));
    Shape batchDims = otherDimensions(numbers.windowDims, rankOf(slices));
    isValid = indexDims.size() == batchDims.size() && numbers.vectorDim >= 0 &&
              numbers.vectorDim <= rankOf(indices) &&
              at(shapes[indices], numbers.vectorDim, 1) ==
                  std::ssize(numbers.indexedDims);
    for (auto [indexDim, dim] : llvm::zip(indexDims, batchDims)) {
      Places places = {{indices, indexDim}, {slices, dim}};
      const auto *batching = llvm::find(numbers.indexBatchingDims, indexDim);
      if (batching != numbers.indexBatchingDims.end())
        tie(inTables(at(numbers.batchingDims,
                        batching - numbers.indexBatchingDims.begin()),
                     places));
      else if (splitsIndices)
        tie(places, /*reduces=*/!gathers);
    }
    for (auto [tableDim, dim] :
         llvm::zip(otherDimensions(numbers.droppedDims(), rankOf(0)),
                   numbers.windowDims))
      if (!llvm::is_contained(numbers.indexedDims, tableDim))
        tie(inTables(tableDim, {{slices, dim}}));
    // An indexed dimension can be sharded too, like the rows of an embedding
    // table. Each chip then serves the indices that fall into its part.
    Type index = getElementTypeOrSelf(op->getOperand(indices));
    for (int64_t dim : numbers.indexedDims)
      if (llvm::is_contained(numbers.collapsedDims, dim) &&
          (index.isSignlessInteger(32) || index.isSignlessInteger(64)))
        tie(inTables(dim), /*reduces=*/gathers);
  }

  void describe(GatherOp gather) {
    if (std::ssize(gather.getSliceSizes()) == rankOf(0))
      describeIndexing(result, 0, true);
  }

  void describe(ScatterOp scatter) {
    if (result == 3 && op->getNumResults() == 1)
      describeIndexing(2, {0, result},
                       isa_and_nonnull<AddOp>(findCombiner(scatter.getBody())));
  }

  Operation *op;
  /// The number of the first result.
  size_t result;
  SmallVector<ArrayRef<int64_t>> shapes;
  Rule rule;
  bool isValid = true;
};

} // namespace

Rule Rule::of(Operation *op) { return RuleBuilder(op).run(); }

Rule Rule::identity(ArrayRef<int64_t> shape) {
  Rule rule;
  for (int64_t extent : shape)
    rule.factors.push_back({extent});
  rule.ties.assign(2, llvm::to_vector<6>(llvm::seq<int64_t>(shape.size())));
  return rule;
}

} // namespace tpuc::shard
