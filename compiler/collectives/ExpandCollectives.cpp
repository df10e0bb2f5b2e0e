#include "compiler/builders/StablehloBuilder.h"
#include "compiler/collectives/HostOffload.h"
#include "compiler/collectives/LinkCost.h"
#include "compiler/collectives/ProcessGrid.h"
#include "compiler/collectives/RaggedTable.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_EXPANDCOLLECTIVES
#include "compiler/ir/Passes.h.inc"

namespace {

using namespace stablehlo;
using kernel::Pattern;
using Method = LinkCost::Method;

/// Rewrites one collective. Its groups list chips, as `numberByChips` leaves
/// them.
class CollectiveExpansion : StablehloBuilder {
public:
  explicit CollectiveExpansion(Operation *op)
      : StablehloBuilder(op), topology(topologyOf(op)), op(op) {}

  LogicalResult run() {
    if (failed(readChips()))
      return failure();
    if (isa<CustomCallOp>(op))
      return expandRagged();
    if (op->getNumOperands() != op->getNumResults())
      return invalid("number of results");
    for (auto [source, old] : llvm::zip(op->getOperands(), op->getResults())) {
      if (topology.chips() > 1 && !typeOf(source).hasStaticShape())
        return op->emitOpError("needs static shapes");
      hasStarted = false;
      FailureOr<Value> result =
          expand(convert(source, getElementTypeOrSelf(old)));
      if (failed(result))
        return failure();
      if (failed(verifyCompatibleShape(result->getType(), old.getType())))
        return op->emitOpError("should give ") << result->getType();
      old.replaceAllUsesWith(*result);
    }
    op->erase();
    return success();
  }

private:
  LogicalResult invalid(StringRef what) const {
    return op->emitOpError("has an invalid ") << what;
  }

  LogicalResult readChips() {
    bool permutes = isa<CollectivePermuteOp>(op);
    auto listed = op->getAttrOfType<DenseIntElementsAttr>(
        permutes ? "source_target_pairs" : "replica_groups");
    int64_t count = topology.chips();
    if (!listed.empty() && (listed.getType().getRank() != 2 ||
                            (permutes && listed.getType().getDimSize(1) != 2)))
      return invalid("list of chips");
    for (int64_t chip : listed.getValues<int64_t>()) {
      if (chip < 0 || chip >= count || std::ssize(chips) >= 2 * count)
        return emitError(location, "'")
               << op->getName() << "' names chip " << chip
               << ", but the program is compiled for " << count
               << "; pass --topology";
      chips.push_back(chip);
    }
    if (permutes)
      return readPairs();
    groupSize = chips.empty() ? count : listed.getType().getDimSize(1);
    if (chips.empty())
      chips = range(0, count);
    if (op->hasAttr("split_count") && dimOf("split_count") != groupSize)
      return op->emitOpError("has a split_count other than the ")
             << groupSize << " chips of a group";
    if (groupSize > 1 && !isa<CollectiveBroadcastOp>(op) &&
        (std::ssize(chips) != count ||
         DenseSet<int64_t>(llvm::from_range, chips).size() != count))
      return op->emitOpError("must name each of the ")
             << count << " chips once";
    return success();
  }

  LogicalResult readPairs() {
    Shape targets(topology.chips(), -1);
    DenseSet<int64_t> taken;
    for (size_t i = 0; i < chips.size(); i += 2)
      if (std::exchange(targets[chips[i]], chips[i + 1]) >= 0 ||
          !taken.insert(chips[i + 1]).second)
        return invalid("list of chips");
    bool isIdentity = llvm::equal(targets, llvm::seq(topology.chips()));
    groupSize = taken.empty() || isIdentity ? 1 : topology.chips();
    chips = targets;
    return success();
  }

  int64_t dimOf(StringRef name) const {
    return op->getAttrOfType<IntegerAttr>(name).getInt();
  }

  /// The operands of a ragged_all_to_all are the source, the output, and four
  /// lists with an entry for each slice. The last has the sizes that the chip
  /// receives, which only repeat those that the others send.
  LogicalResult expandRagged() {
    auto refuse = [&](const Twine &need) {
      return emitError(location, "ragged_all_to_all needs ") << need;
    };
    if (op->getNumOperands() != 6 || op->getNumResults() != 1 ||
        !llvm::all_of(op->getOperandTypes(), [](Type type) {
          auto tensor = dyn_cast<RankedTensorType>(type);
          return tensor && tensor.hasStaticShape() && tensor.getRank() > 0;
        }))
      return refuse("six operands with static shapes, and one result");
    Value source = op->getOperand(0), output = op->getOperand(1);
    if (op->getResult(0).getType() != output.getType() ||
        getElementTypeOrSelf(source) != getElementTypeOrSelf(output) ||
        shapeOf(source).drop_front() != shapeOf(output).drop_front())
      return refuse(
          "an operand and an output whose rows have one type and shape");
    ValueRange lists = op->getOperands().drop_front(2);
    int64_t slices = shapeOf(lists[0]).front();
    for (Value list : lists)
      if (shapeOf(list) != ArrayRef(slices) || slices % groupSize != 0 ||
          !isa<IntegerType>(getElementTypeOrSelf(list)))
        return refuse("four equally long lists of integers, whose length is a "
                      "multiple of the " +
                      Twine(groupSize) + " chips of a group");
    if (std::ssize(chips) != topology.chips())
      return refuse("groups that name each chip once");
    if (std::max(shapeOf(source)[0], shapeOf(output)[0]) >= INT32_MAX ||
        2 * RaggedTable::bytesOf(slices) > targetOf(op).smemBytes())
      return refuse("fewer than 2^31 rows, and lists that fit half of SMEM");

    Value result = output;
    if (slices > 0 && byteSizeOf(source) > 0 && byteSizeOf(output) > 0) {
      SmallVector<Value> rows;
      for (Value list : lists.drop_back()) {
        // A wide number must stay out of range, so that the run refuses it.
        if (Type type = list.getType();
            getElementTypeOrSelf(type).isInteger(64)) {
          list = apply("minimum", {list, full(type, INT32_MAX)});
          if (!getElementTypeOrSelf(type).isUnsignedInteger())
            list = apply("maximum", {list, full(type, INT32_MIN)});
        }
        rows.push_back(stacked(convert(list, builder.getI32Type())));
      }
      result = make<kernel::CollectiveOp>(
          output.getType(), source,
          ValueRange{concatenate(*this, rows, 0), output},
          builder.getAttr<kernel::ExchangeAttr>(
              Pattern::AllToAll, builder.getDenseI64ArrayAttr(chips), groupSize,
              -1, -1, false, getElementTypeOrSelf(source), nullptr,
              /*continues=*/false),
          "ragged_all_to_all");
    }
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
    return success();
  }

  FailureOr<Value> expand(Value source) {
    if (isa<CollectiveBroadcastOp>(op))
      return broadcastFromFirst(source);
    bool permutes = isa<CollectivePermuteOp>(op);
    if (groupSize == 1)
      return permutes && chips.front() < 0 && typeOf(source).hasStaticShape()
                 ? full(source.getType(), 0)
                 : source;
    ChipGroups groups(topology, chips, permutes ? 1 : groupSize);
    ArrayRef<int64_t> shape = shapeOf(source);
    for (StringRef name : {"split_dimension", "scatter_dimension",
                           "concat_dimension", "all_gather_dim"})
      if (op->hasAttr(name) &&
          (dimOf(name) < 0 || dimOf(name) >= std::ssize(shape) ||
           (name.starts_with("s") && shape[dimOf(name)] % groupSize != 0)))
        return invalid(name);
    if (op->getNumRegions() > 0 && op->getRegion(0).getNumArguments() == 2) {
      IRMapping mapping;
      body.getBlocks().clear();
      op->getRegion(0).cloneInto(&body, mapping);
    } else if (op->getNumRegions() > 0) {
      return invalid("body");
    } else if (isa<CrossReplicaSumOp>(op)) {
      body.getBlocks().clear();
      buildCombiner(body, "add", getElementTypeOrSelf(source));
    }

    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](AllGatherOp) {
          return allGather(source, groups, dimOf("all_gather_dim"));
        })
        .Case([&](ReduceScatterOp) {
          return reduceScatter(source, groups, dimOf("scatter_dimension"));
        })
        .Case([&](AllToAllOp) {
          return exchange(Pattern::AllToAll, source, groups,
                          dimOf("split_dimension"), dimOf("concat_dimension"));
        })
        .Case([&](CollectivePermuteOp) {
          return exchange(Pattern::Permute, source, groups, -1, -1);
        })
        .Default([&](auto) { return allReduce(source, groups); });
  }

  /// The operation with which remote DMA can apply the collective's reduction
  /// body, if there is one.
  std::optional<AluOp> linkCombiner(Value source) {
    Operation *combiner = body.empty() ? nullptr : findCombiner(body);
    Type element = getElementTypeOrSelf(source);
    if (!combiner || getElementTypeOrSelf(combiner->getResult(0)) != element ||
        (isa<FloatType>(element) && isa<AndOp, OrOp, XorOp>(combiner)))
      return std::nullopt;
    bool isBool = element.isInteger(1);
    return llvm::TypeSwitch<Operation *, AluOp>(combiner)
        .Case([&](AddOp) { return isBool ? AluOp::Or : AluOp::Add; })
        .Case([&](MaximumOp) { return isBool ? AluOp::Or : AluOp::Max; })
        .Case([&](MultiplyOp) { return isBool ? AluOp::And : AluOp::Mul; })
        .Case([&](MinimumOp) { return isBool ? AluOp::And : AluOp::Min; })
        .Case([](AndOp) { return AluOp::And; })
        .Case([](OrOp) { return AluOp::Or; })
        .Default(AluOp::Xor);
  }

  Value exchange(Pattern pattern, Value source, const ChipGroups &groups,
                 int64_t sourceDim, int64_t destDim, bool inRings = false) {
    Shape shape(shapeOf(source));
    if (sourceDim >= 0)
      shape[sourceDim] /= groups.size;
    if (destDim >= 0)
      shape[destDim] *= groups.size;
    if (productOf(shape) == 0)
      return full(typeOf(source).clone(shape), 0);
    StringAttr combiner;
    if (std::optional<AluOp> alu = linkCombiner(source);
        alu && inRings && pattern != Pattern::AllGather)
      combiner = builder.getStringAttr(tpu::spell(*alu));
    return make<kernel::CollectiveOp>(
        typeOf(source).clone(shape), source, ValueRange(),
        builder.getAttr<kernel::ExchangeAttr>(
            pattern, builder.getDenseI64ArrayAttr(groups.members), groups.size,
            sourceDim, destDim, inRings, getElementTypeOrSelf(source), combiner,
            std::exchange(hasStarted, true)),
        op->getName().stripDialect());
  }

  Method methodOf(Pattern pattern, Value source, const ChipGroups &groups) {
    bool gathers = pattern == Pattern::AllGather;
    return LinkCost(targetOf(op), groups)
        .choose(pattern, byteSizeOf(source) * (gathers ? groups.size : 1),
                gathers || linkCombiner(source))
        .method;
  }

  Value allGather(Value source, const ChipGroups &groups, int64_t dim) {
    return exchange(Pattern::AllGather, source, groups, -1, dim,
                    methodOf(Pattern::AllGather, source, groups) ==
                        Method::Rings);
  }

  /// This chip's rank in its group, or -1 if it is in none.
  Value ownRank() {
    SmallVector<int32_t> ranks(topology.chips(), -1);
    for (auto [i, chip] : llvm::enumerate(chips))
      ranks[chip] = static_cast<int32_t>(i % groupSize);
    DenseIntElementsAttr table = builder.getI32TensorAttr(ranks);
    Value chip = make<PartitionIdOp>(
        RankedTensorType::get({}, builder.getIntegerType(32, false)));
    return reshape(
        make<DynamicSliceOp>(table.getType().clone(Shape{1}),
                             make<ConstantOp>(table.getType(), table), chip,
                             Shape{1}),
        {});
  }

  /// In each round, all chips that have the tensor send it to one that does
  /// not, so their number doubles. Chips outside the groups end with zeros.
  Value broadcastFromFirst(Value source) {
    if (groupSize == 1 && std::ssize(chips) == topology.chips())
      return source;
    Value rank = ownRank();
    auto whereRank = [&](StringRef relation, int64_t bound, Value chosen,
                         Value other) {
      Value holds = compare(relation, rank, full(rank.getType(), bound));
      return apply("select", {holds, chosen, other});
    };
    Value held = whereRank("EQ", 0, source, full(source.getType(), 0));
    for (int64_t holders = 1; holders < groupSize; holders *= 2) {
      Shape targets(topology.chips(), -1);
      for (int64_t i = 0; i < std::ssize(chips); ++i)
        if (i % groupSize < std::min(holders, groupSize - holders))
          targets[chips[i]] = chips[i + holders];
      held = whereRank("GE", holders,
                       exchange(Pattern::Permute, held,
                                ChipGroups(topology, targets, 1), -1, -1),
                       held);
    }
    return held;
  }

  /// Adds a leading dimension of size 1.
  Value stacked(Value tensor) {
    Shape shape = {1};
    llvm::append_range(shape, shapeOf(tensor));
    return reshape(tensor, shape);
  }

  /// Reduces `parts` along its first dimension with the collective's body. It
  /// starts from the first part, because a body need not have a neutral
  /// element.
  Value combine(Value parts) {
    ArrayRef<int64_t> shape = shapeOf(parts);
    if (isa_and_nonnull<AddOp>(findCombiner(body)))
      return sum(parts, 0);
    auto partAt = [&](int64_t i) {
      return reshape(slice(parts, 0, i, i + 1), shape.drop_front());
    };
    Value result = partAt(0);
    for (int64_t i = 1; i < shape[0]; ++i)
      result =
          create("map", {result, partAt(i)}, result.getType(),
                 list("dimensions", range(0, std::ssize(shape) - 1)), &body)
              ->getResult(0);
    return result;
  }

  Value reduceScatter(Value source, const ChipGroups &groups, int64_t dim) {
    if (methodOf(Pattern::ReduceScatter, source, groups) == Method::Rings)
      return exchange(Pattern::ReduceScatter, source, groups, dim, -1, true);
    return combine(
        exchange(Pattern::AllToAll, stacked(source), groups, dim + 1, 0));
  }

  /// The two halves take each step in turn, so that they travel at once.
  Value allReduceCrosswise(Value flat, const ChipGroups &groups) {
    int64_t half = shapeOf(flat).front() / 2;
    std::array along = {groups.along(groups.legs[0]),
                        groups.along(groups.legs[1])};
    SmallVector<Value> halves = {slice(flat, 0, 0, half),
                                 slice(flat, 0, half, 2 * half)};
    for (size_t i : {0, 1})
      halves[i] =
          exchange(Pattern::AllToAll, stacked(halves[i]), along[i], 1, 0);
    for (size_t i : {0, 1})
      halves[i] = exchange(Pattern::AllGather, stacked(combine(halves[i])),
                           along[1 - i], -1, 0);
    for (size_t i : {0, 1})
      halves[i] =
          exchange(Pattern::AllGather, combine(halves[i]), along[i], -1, 0);
    return concatenate(*this, halves, 0);
  }

  Value allReduce(Value source, const ChipGroups &groups) {
    Method method = methodOf(Pattern::AllReduce, source, groups);
    if (method == Method::Direct)
      return combine(
          exchange(Pattern::AllGather, stacked(source), groups, -1, 0));
    if (method == Method::ByLegs) {
      for (const Leg &leg : groups.legs)
        source = allReduce(source, groups.along(leg));
      return source;
    }
    int64_t count = productOf(shapeOf(source));
    int64_t added =
        roundUp(count, groups.size * (method == Method::Crosswise ? 2 : 1)) -
        count;
    Value flat = reshape(source, count);
    if (added > 0)
      flat = pad(flat, full(typeOf(flat).clone(ArrayRef<int64_t>()), 0), 0, 0,
                 added);
    flat = method == Method::Rings
               ? exchange(Pattern::AllReduce, flat, groups, 0, 0, true)
           : method == Method::Crosswise
               ? allReduceCrosswise(flat, groups)
               : allGather(reduceScatter(flat, groups, 0), groups, 0);
    return reshape(added > 0 ? slice(flat, 0, 0, count) : flat,
                   shapeOf(source));
  }

  const Topology &topology;
  Operation *op;
  Shape chips;
  int64_t groupSize = 1;
  Region body;
  /// Whether an earlier exchange of this collective has paid for its start-up.
  bool hasStarted = false;
};

struct ExpandCollectives : impl::ExpandCollectivesBase<ExpandCollectives> {
  void runOnOperation() override {
    if (failed(expandHostOffloads(getOperation())))
      return signalPassFailure();
    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      return isCollective(op) ? CollectiveExpansion(op).run() : success();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
