#include "compiler/collectives/ProcessGrid.h"

#include "compiler/builders/StablehloBuilder.h"

namespace tpuc {
namespace {

using namespace stablehlo;
using Groups = SmallVector<Shape, 0>;

constexpr int64_t maxProcesses = 1 << 20;

/// The specification's four ways of forming process groups.
enum class Strategy {
  CrossReplica,
  CrossPartition,
  CrossReplicaAndPartition,
  FlattenedIds
};

/// Rewrites the groups of one collective, or the pairs of a permutation.
class GroupResolver {
public:
  GroupResolver(Operation *op, const ProcessGrid &grid, int64_t chips)
      : op(op), grid(grid), chips(chips),
        permutes(isa<CollectivePermuteOp>(op)),
        attribute(permutes ? "source_target_pairs" : "replica_groups"),
        replicas(grid.replicas.value_or(1)),
        partitions(grid.partitions.value_or(1)) {}

  LogicalResult run() {
    if (failed(readConfiguration()) || failed(readStrategy()) ||
        failed(readGroups()))
      return failure();
    assumeUndeclaredCounts();
    if (listed.empty() && !permutes)
      listed = {StablehloBuilder::range(0, idCount())};
    if (failed(checkIds()))
      return failure();
    Groups groups = processGroups();
    if (replicas * partitions == 1)
      groups = copyForEachChip(groups);
    else if (replicas * partitions != chips)
      return op->emitOpError("needs the ")
             << replicas * partitions
             << " chips that its module declares, but the topology has "
             << chips;
    store(groups);
    return success();
  }

private:
  /// Gives a ragged_all_to_all the attributes that other collectives have. As a
  /// custom call, it keeps them in its configuration.
  LogicalResult readConfiguration() {
    if (!isa<CustomCallOp>(op))
      return success();
    auto config = dyn_cast_or_null<DictionaryAttr>(
        op->getAttr(op->hasAttr("backend_config") ? "backend_config"
                                                  : "mhlo.backend_config"));
    auto groups =
        config ? config.getAs<DenseIntElementsAttr>(attribute) : nullptr;
    if (!groups || !groups.getElementType().isSignlessInteger(64))
      return emitError(op->getLoc(), "ragged_all_to_all needs replica_groups "
                                     "of i64 in its backend_config");
    op->setAttr(attribute, groups);
    StablehloBuilder at(op);
    if (auto channel = config.getAs<IntegerAttr>("channel_id"))
      op->setAttr("channel_handle",
                  at.record("channel_handle", "channel_handle",
                            NamedAttribute("handle", channel))
                      .getValue());
    return success();
  }

  LogicalResult readStrategy() {
    auto channel = op->getAttrOfType<RecordAttr>("channel_handle");
    // Types 2 and 3 are channels to and from the host.
    if (channel && channel.number("type") > 1)
      return op->emitOpError("has an unsupported channel_handle of type ")
             << channel.number("type");
    bool hasChannel = channel && channel.number("handle") > 0;
    bool mayBeGlobal = isa<AllGatherOp, AllReduceOp, ReduceScatterOp>(op);
    if (op->hasAttr("use_global_device_ids")) {
      strategy = Strategy::FlattenedIds;
      if (!mayBeGlobal)
        return op->emitOpError("has no attribute use_global_device_ids");
    } else if (hasChannel && !isa<CrossReplicaSumOp>(op)) {
      strategy = mayBeGlobal ? Strategy::CrossReplicaAndPartition
                             : Strategy::CrossPartition;
    }
    return success();
  }

  LogicalResult readGroups() {
    auto table = op->getAttrOfType<DenseIntElementsAttr>(attribute);
    if (table.empty())
      return success();
    ArrayRef<int64_t> shape = table.getType().getShape();
    if (shape.size() != 2 || (permutes && shape[1] != 2) ||
        table.size() > 2 * maxProcesses)
      return op->emitOpError("has an invalid shape of ") << attribute;
    for (auto [i, id] : llvm::enumerate(table.getValues<int64_t>())) {
      if (i % shape[1] == 0)
        listed.emplace_back();
      listed.back().push_back(id);
      highest = std::max(highest, id);
    }
    return success();
  }

  /// Decides whether the listed ids are really chip numbers. They are if they
  /// go above 0 although the module does not declare the count that they index.
  /// If the module declares no count at all, an empty list means all chips, and
  /// so does replica 0 with all of its partitions.
  void assumeUndeclaredCounts() {
    bool countsPartitions = strategy == Strategy::CrossPartition;
    bool declaresAny = grid.replicas || grid.partitions;
    bool isDeclared = strategy == Strategy::FlattenedIds ? declaresAny
                      : countsPartitions ? grid.partitions.has_value()
                                         : grid.replicas.has_value();
    bool meansAll =
        !declaresAny &&
        (listed.empty() || strategy == Strategy::CrossReplicaAndPartition);
    if ((isDeclared || highest == 0) && !meansAll)
      return;
    if (highest == 0 && !permutes)
      listed.clear();
    strategy = Strategy::FlattenedIds;
    replicas = 1;
    partitions = chips;
  }

  int64_t idCount() const {
    return strategy == Strategy::FlattenedIds     ? replicas * partitions
           : strategy == Strategy::CrossPartition ? partitions
                                                  : replicas;
  }

  LogicalResult checkIds() const {
    StringRef noun = strategy == Strategy::FlattenedIds     ? "chip"
                     : strategy == Strategy::CrossPartition ? "partition"
                                                            : "replica";
    bool mustCover = !permutes && !isa<CollectiveBroadcastOp>(op);
    auto notEachOnce = [&] {
      return op->emitOpError("must name each of the ")
             << idCount() << " " << noun << "s once";
    };
    // In a permutation, no source and no target may occur twice.
    DenseSet<std::pair<int64_t, size_t>> seen;
    for (const Shape &group : listed) {
      for (auto [place, id] : llvm::enumerate(group)) {
        if (id == -1 && !permutes)
          return op->emitOpError("has groups of different sizes, which are "
                                 "unsupported");
        if (id < 0 || id >= idCount())
          return emitError(op->getLoc(), "'")
                 << op->getName() << "' names " << noun << " " << id
                 << ", but the program is compiled for " << idCount()
                 << (grid.replicas || grid.partitions
                         ? "; see mhlo.num_replicas and mhlo.num_partitions"
                         : "; pass --topology");
        if (!seen.insert({id, permutes ? place : 0}).second)
          return mustCover ? notEachOnce()
                           : op->emitOpError("names ")
                                 << noun << " " << id << " twice";
      }
    }
    if (mustCover && seen.size() != static_cast<size_t>(idCount()))
      return notEachOnce();
    return success();
  }

  Groups processGroups() const {
    if (strategy == Strategy::FlattenedIds)
      return listed;
    Groups groups;
    bool countsPartitions = strategy == Strategy::CrossPartition;
    for (const Shape &group : listed) {
      for (int64_t other = 0;
           other < (countsPartitions ? replicas : partitions); ++other) {
        if (other == 0 || strategy != Strategy::CrossReplicaAndPartition)
          groups.emplace_back();
        for (int64_t id : group)
          groups.back().push_back(countsPartitions ? other * partitions + id
                                                   : id * partitions + other);
      }
    }
    return groups;
  }

  Groups copyForEachChip(const Groups &ofOneProcess) const {
    Groups groups;
    for (const Shape &group : ofOneProcess)
      for (int64_t chip = 0; chip < chips; ++chip)
        groups.emplace_back(group.size(), chip);
    return groups;
  }

  void store(const Groups &groups) const {
    Shape all;
    for (const Shape &group : groups)
      all.append(group);
    auto type = RankedTensorType::get(
        {std::ssize(groups), groups.empty() ? 2 : std::ssize(groups.front())},
        IntegerType::get(op->getContext(), 64));
    op->setAttr(attribute, DenseIntElementsAttr::get(type, ArrayRef(all)));
    op->removeAttr("channel_handle");
    op->removeAttr("use_global_device_ids");
  }

  Operation *op;
  const ProcessGrid &grid;
  int64_t chips;
  bool permutes;
  StringRef attribute;
  int64_t replicas, partitions;
  Strategy strategy = Strategy::CrossReplica;
  Groups listed;
  int64_t highest = 0;
};

/// Replaces the op by `chip / stride % count`.
LogicalResult replaceId(Operation *op, int64_t stride, int64_t count,
                        int64_t chips) {
  StablehloBuilder at(op);
  Type type = RankedTensorType::get({}, at.builder.getIntegerType(32, false));
  if (op->getResult(0).getType() != type)
    return op->emitOpError("should give ") << type;
  Value id = count == 1 || chips == 1
                 ? at.full(type, 0)
                 : PartitionIdOp::create(at.builder, at.location, type);
  if (count > 1 && count < chips)
    id = stride > 1 ? at.apply("divide", {id, at.full(type, stride)})
                    : at.apply("remainder", {id, at.full(type, count)});
  op->replaceAllUsesWith(ValueRange(id));
  op->erase();
  return success();
}

} // namespace

bool isCollective(Operation *op) {
  if (auto call = dyn_cast<CustomCallOp>(op))
    return call.getCallTargetName() == "ragged_all_to_all";
  return isa<AllGatherOp, AllReduceOp, AllToAllOp, CollectiveBroadcastOp,
             CollectivePermuteOp, CrossReplicaSumOp, ReduceScatterOp>(op);
}

int64_t groupSizeOf(Operation *collective) {
  auto listed =
      collective->getAttrOfType<DenseIntElementsAttr>("replica_groups");
  return listed && !listed.empty() && listed.getType().getRank() == 2
             ? listed.getType().getDimSize(1)
             : 1;
}

FailureOr<ProcessGrid> ProcessGrid::take(ModuleOp module) {
  ProcessGrid grid;
  for (auto [name, count] : {std::pair("mhlo.num_replicas", &grid.replicas),
                             {"mhlo.num_partitions", &grid.partitions}}) {
    Attribute given = module->removeAttr(name);
    if (!given)
      continue;
    auto number = dyn_cast<IntegerAttr>(given);
    if (!number || number.getValue().isZero() ||
        number.getValue().ugt(maxProcesses))
      return emitError(module.getLoc(), name)
             << " must be from 1 to " << maxProcesses;
    *count = static_cast<int64_t>(number.getValue().getZExtValue());
  }
  if (grid.size() > maxProcesses)
    return emitError(module.getLoc(), "the module declares more than ")
           << maxProcesses << " processes";
  return grid;
}

LogicalResult numberByChips(func::FuncOp entry, ProcessGrid grid,
                            int64_t chips) {
  if (grid.size() == 1 &&
      grid.replicas.has_value() != grid.partitions.has_value())
    (grid.replicas ? grid.partitions : grid.replicas) = chips;
  SmallVector<Operation *> collectives, ids;
  entry.walk([&](Operation *op) {
    if (isCollective(op))
      collectives.push_back(op);
    else if (isa<PartitionIdOp, ReplicaIdOp>(op))
      ids.push_back(op);
  });
  for (Operation *op : collectives)
    if (failed(GroupResolver(op, grid, chips).run()))
      return failure();

  int64_t replicas = grid.replicas.value_or(1);
  int64_t partitions = grid.partitions.value_or(1);
  // If the module declares no count, the chips are partitions, unless the
  // program reads only `replica_id`.
  if (!grid.replicas && !grid.partitions)
    (llvm::all_of(ids, llvm::IsaPred<ReplicaIdOp>) ? replicas : partitions) =
        chips;
  for (Operation *op : ids)
    if (failed(isa<ReplicaIdOp>(op) ? replaceId(op, partitions, replicas, chips)
                                    : replaceId(op, 1, partitions, chips)))
      return failure();
  return success();
}

} // namespace tpuc
