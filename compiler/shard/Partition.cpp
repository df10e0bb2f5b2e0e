/// Turns a program on whole tensors into the program that every chip of a pod
/// runs on its own parts of them.
///
/// 1. Graph.h describes the program as tensors (variables) and ops (nodes).
///    Each op has a rule (Rules.h) that says which dimensions of its tensors
///    must be sharded alike. Segments.h extends the rules to fused dimensions.
/// 2. The user's annotations spread along those rules (Propagation.h). With
///    `--auto-shard`, a search adds further shardings (Search.h).
/// 3. The cost model decides how each op runs when its tensors' shardings
///    conflict (CostModel.h).
/// 4. Each op is rewritten to work on one chip's parts (Rewrite.h),
///    and collectives are inserted where a tensor needs another sharding than
///    it has (Resharding.h).
///
/// For example, take `y = relu(x @ w1) @ w2` with the columns of w1 sharded
/// over four chips. Propagation shards the columns of the hidden tensor and the
/// rows of w2 in the same way. The second matmul then sums over a sharded
/// dimension, so each chip gets a partial y, and an all_reduce is inserted to
/// add them up.

#include "compiler/builders/StablehloBuilder.h"
#include "compiler/collectives/ProcessGrid.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"
#include "compiler/ir/SignatureAttrs.h"
#include "compiler/shard/HloShardings.h"
#include "compiler/shard/MergedDims.h"
#include "compiler/shard/Rewrite.h"
#include "compiler/shard/Search.h"
#include "compiler/shard/Segments.h"
#include "tpusim/Error.h"

#include "mlir/IR/Iterators.h"

namespace tpuc {
#define GEN_PASS_DEF_PARTITION
#include "compiler/ir/Passes.h.inc"

namespace shard {
namespace {

void dropConstraints(func::FuncOp entry, bool onlyOfScalars) {
  entry.walk([&](Operation *op) {
    if (isa<sdy::ShardingConstraintOp, sdy::ReshardOp>(op) &&
        (!onlyOfScalars || shapeOf(op->getOperand(0)).empty()))
      op->replaceAllUsesWith(op->getOperands());
    if (isa<sdy::ShardingConstraintOp, sdy::ReshardOp, sdy::ShardingGroupOp>(
            op) &&
        op->use_empty())
      op->erase();
  });
}

/// Gives each user of a broadcast its own copy of it. A shared broadcast would
/// propagate shardings between users that are otherwise unrelated.
void unshareBroadcasts(func::FuncOp entry) {
  entry.walk<WalkOrder::PostOrder, ReverseIterator>(
      [](stablehlo::BroadcastInDimOp op) {
        while (!op->use_empty() && !op->hasOneUse())
          op->use_begin()->set(OpBuilder(op).clone(*op)->getResult(0));
      });
}

/// Turns each update of zeros at a constant place into a padding, whose place
/// the rules can see. PyTorch writes the gradient of a slice in that way.
void padInsteadOfUpdating(func::FuncOp entry) {
  entry.walk([](stablehlo::DynamicUpdateSliceOp op) {
    Value zeros = op->getOperand(0), update = op->getOperand(1);
    if (!isFilledWith(zeros, 0) || op->hasAttr(shardingAttribute) ||
        op->getNumOperands() != shapeOf(zeros).size() + 2 ||
        shapeOf(update).size() != shapeOf(zeros).size())
      return;
    Shape lows, highs;
    for (auto [start, whole, part] :
         llvm::zip(op->getOperands().drop_front(2), shapeOf(zeros),
                   shapeOf(update))) {
      auto constant = start.getDefiningOp<stablehlo::ConstantOp>();
      auto number = constant
                        ? dyn_cast<DenseIntElementsAttr>(constant.getValue())
                        : nullptr;
      if (!number || !number.isSplat() || part < 0 || part > whole ||
          number.getSplatValue<APInt>().isNegative() ||
          number.getSplatValue<APInt>().sgt(whole - part))
        return;
      lows.push_back(number.getSplatValue<APInt>().getSExtValue());
      highs.push_back(whole - part - lows.back());
    }
    // The filler is taken from the zeros, which keeps their sign.
    StablehloBuilder at(op);
    while (!zeros.getDefiningOp<stablehlo::ConstantOp>())
      zeros = zeros.getDefiningOp()->getOperand(0);
    auto splat = cast<DenseElementsAttr>(
        zeros.getDefiningOp<stablehlo::ConstantOp>().getValue());
    auto scalar = RankedTensorType::get({}, splat.getElementType());
    Value filler = at.convert(
        at.make<stablehlo::ConstantOp>(scalar, splat.resizeSplat(scalar)),
        getElementTypeOrSelf(update));
    op->replaceAllUsesWith(
        at.make<stablehlo::PadOp>(op->getResult(0).getType(), update, filler,
                                  lows, highs, Shape(lows.size())));
    op->erase();
  });
}

void inlineManualRegions(func::FuncOp entry) {
  entry.walk([](sdy::ManualComputationOp op) {
    Block &block = op.getBody().front();
    if (block.getArgumentTypes() != op.getOperandTypes() ||
        block.back().getOperandTypes() != op.getResultTypes())
      throw ShardingError{
          op.getLoc(),
          "the types around 'sdy.manual_computation' do not match"};
    OpBuilder builder(op);
    op.replaceAllUsesWith(inlineRegion(builder, op.getBody(), op.getInputs()));
    op.erase();
  });
}

/// Describes the sharding of an argument or a result, so that the
/// runtime can split or reassemble the whole tensor.
kernel::ShardingAttr describe(const Graph &graph, size_t variable,
                              const Sharding &sharding,
                              StringAttr parallelism = {}) {
  Builder builder(graph.entry->getContext());
  Shape splits;
  for (auto [dim, axes] : llvm::enumerate(sharding)) {
    for (auto [stride, size] : graph.mesh.merged(axes))
      splits.append({static_cast<int64_t>(dim), stride, size});
    ArrayRef<int64_t> segments = graph.variables[variable].segments[dim];
    int64_t position = 0;
    if (!axes.empty() && !segments.empty())
      for (int64_t size : segments.drop_back())
        splits.append({static_cast<int64_t>(dim), position += size, 0});
  }
  return builder.getAttr<kernel::ShardingAttr>(
      builder.getDenseI64ArrayAttr(graph.variables[variable].shape),
      builder.getDenseI64ArrayAttr(splits), parallelism);
}

void partition(const Target &target, func::FuncOp entry, const Mesh &mesh,
               const Annotations &annotations, bool automatic) {
  dropConstraints(entry, /*onlyOfScalars=*/true);
  padInsteadOfUpdating(entry);
  unshareBroadcasts(entry);
  splitMergedDims(entry);
  Graph graph(entry, mesh, annotations);
  FusedDims fused =
      Schedule::of(entry).shardsSegments ? findSegments(graph) : FusedDims();
  CostModel costs(target, graph);
  Shardings shardings = followAnnotations(graph, costs);
  if (automatic)
    shardings = shardAutomatically(graph, costs, shardings);
  settleSegments(graph, fused, costs, shardings);
  SignatureAttrs marks(entry);
  for (auto [i, variable] : llvm::enumerate(graph.arguments)) {
    auto kind = StringAttr::get(
        entry.getContext(), parallelismOf(graph, costs, shardings, variable));
    marks.arguments[i].set(
        attr::sharding, describe(graph, variable, shardings[variable], kind));
  }
  for (auto [i, variable] : llvm::enumerate(graph.results))
    marks.results[i].set(attr::sharding,
                         describe(graph, variable, shardings[variable]));
  rewrite(graph, costs, shardings);
}

/// Refuses to compile a manual region (a shard_map) for one chip if its body is
/// written for a part of a larger mesh.
void refuseManualAxes(func::FuncOp entry, const Annotations &annotations) {
  Mesh mesh({{annotations.chips(), 1, 1}}, annotations.strides());
  entry.walk([&](sdy::ManualComputationOp op) {
    auto outs = annotations.read(mesh, op.getOutShardings(),
                                 op.getResultTypes(), op.getLoc());
    if (!outs.empty() &&
        annotations.readAxes(mesh, outs.front().mesh, op.getManualAxes(),
                             op.getLoc()) != 0)
      throw ShardingError{op.getLoc(), "this shard_map needs the " +
                                           std::to_string(annotations.chips()) +
                                           " chips of its mesh"};
  });
}

bool talksToOtherChips(func::FuncOp entry) {
  bool talks = false;
  entry.walk([&](Operation *op) { talks |= isCollective(op); });
  return talks;
}

/// Makes the process grid agree with the mesh. Shardings divide a program among
/// the partitions of one replica. A program with no mesh, which is only sharded
/// automatically, counts as a single process.
void fitGridToShardings(ProcessGrid &grid, int64_t meshChips, bool automatic,
                        Location location) {
  if (meshChips == 1 && !automatic)
    return;
  if (grid.replicas > 1)
    throw ShardingError{location, "unsupported sharding of a module with "
                                  "mhlo.num_replicas above 1"};
  if (meshChips > 1 && grid.partitions > 1 && grid.partitions != meshChips)
    throw ShardingError{location, "the model's mesh has " +
                                      std::to_string(meshChips) +
                                      " chips, but mhlo.num_partitions is " +
                                      std::to_string(*grid.partitions)};
  if (grid.size() == 1)
    grid.partitions = meshChips;
  if (grid.size() == 1)
    grid.replicas = 1;
}

} // namespace
} // namespace shard

namespace {

using shard::ShardingError;

struct Partition : impl::PartitionBase<Partition> {
  using Base::Base;

  void runOnEntry(func::FuncOp entry) override {
    try {
      run(targetOf(entry), entry);
    } catch (const ShardingError &error) {
      if (!error.cause.empty())
        emitError(error.location, error.cause);
      signalPassFailure();
    } catch (const tpusim::Error &error) {
      emitError(UnknownLoc::get(&getContext()), error.what());
      signalPassFailure();
    }
  }

  void run(const Target &target, func::FuncOp entry) {
    ModuleOp module = getOperation();
    Location whole = UnknownLoc::get(&getContext());
    FailureOr<ProcessGrid> grid = ProcessGrid::take(module);
    if (failed(grid))
      throw ShardingError{whole};
    shard::translateHloShardings(
        module, entry, grid->size(),
        /*ignores=*/!topology.empty() &&
            Topology::parse(topology, target).chips() == 1);
    shard::Annotations annotations(module);
    bool declaresChips = grid->size() > 1;
    shard::fitGridToShardings(*grid, annotations.chips(), automatic, whole);
    std::string modelChips = std::to_string(grid->size());
    Topology pod =
        Topology::parse(topology.empty() ? modelChips : topology, target);
    if (automatic && topology.empty() && pod.chips() == 1)
      throw ShardingError{whole, "--auto-shard needs --topology"};
    if (pod.chips() > 1 && grid->size() > 1 && pod.chips() != grid->size())
      throw ShardingError{
          whole, (annotations.chips() > 1 ? "the model's mesh has "
                                          : "the model declares ") +
                     modelChips + " chips, but the topology " + pod.str() +
                     " has " + std::to_string(pod.chips())};
    if (pod.chips() == 1)
      shard::refuseManualAxes(entry, annotations);
    if (failed(numberByChips(entry, *grid, pod.chips())))
      throw ShardingError{whole};
    forgetEarlierPartition(entry);
    if (pod.chips() > 1 || topologyOf(module).chips() > 1)
      module->setAttr(attr::machine, machineAttr(&getContext(), target, pod));

    if (pod.chips() > 1 && (automatic || annotations.chips() > 1)) {
      shard::partition(target, entry, {pod, annotations.strides()}, annotations,
                       automatic);
    } else {
      if (pod.chips() > 1 && !declaresChips && !shard::talksToOtherChips(entry))
        emitWarning(whole,
                    "the model has no shardings, so each chip runs all of "
                    "it; annotate it, or pass --auto-shard");
      shard::dropConstraints(entry, /*onlyOfScalars=*/false);
    }
    shard::inlineManualRegions(entry);
  }

  /// Removes this pass's own attributes if the input already has them, because
  /// later passes would trust them.
  void forgetEarlierPartition(func::FuncOp entry) {
    SignatureAttrs(entry).eraseEverywhere(attr::sharding);
  }
};

} // namespace
} // namespace tpuc
