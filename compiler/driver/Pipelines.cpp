#include "compiler/driver/Pipelines.h"

#include "compiler/fold/LayerFolding.h"
#include "compiler/ir/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace tpuc {
namespace {

#define GEN_PASS_REGISTRATION
#include "compiler/ir/Passes.h.inc"

template <typename... Passes>
void add(OpPassManager &manager, Passes... passes) {
  (manager.addPass(std::move(passes)), ...);
}

/// A step of layer folding. It keeps what it takes out beside the module, so it
/// cannot run in tpu-opt.
class FoldingStep : public PassWrapper<FoldingStep, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FoldingStep)
  using Action = std::function<LogicalResult(func::FuncOp)>;

  FoldingStep(StringRef name, Action action)
      : name(name), action(std::move(action)) {}
  StringRef getArgument() const override { return name; }
  void runOnOperation() override {
    if (failed(action(entryOf(getOperation()))))
      signalPassFailure();
  }

private:
  StringRef name;
  Action action;
};

void addStep(OpPassManager &manager, StringRef name, LayerFolding *folding,
             LogicalResult (LayerFolding::*step)(func::FuncOp)) {
  if (folding)
    manager.addPass(
        std::make_unique<FoldingStep>(name, std::bind_front(step, folding)));
}

void toLinalg(OpPassManager &manager, const Options &options,
              LayerFolding *folding) {
  add(manager, createCheckOps(), createInlineCalls(), createFlattenTuples(),
      createSerializeLoops(), createDebufferize(), createNameSignature(),
      createNarrowConstants(), createSplitComplex(), createCheckTypes(),
      createPartition({options.topology, options.autoShard}));
  if (options.overlap)
    add(manager, createStripMineCollectives(), createPrefetchGathers());
  add(manager, createExpandCollectives());
  addStep(manager, "fold-layers", folding, &LayerFolding::fold);
  add(manager, createStablehloToLinalg({llvm::to_vector(options.shapes)}));
}

void toGraph(OpPassManager &manager, const Options &options,
             LayerFolding * /*folding*/) {
  // serialize-loops runs again because MLIR's decompositions create affine ops.
  // unbox-selectors follows merge-duplicates, which would otherwise let the
  // bodies of generics capture the constants that it creates. sink-masks runs
  // again for the masks that loops capture once their stacks are gone.
  add(manager, createDecomposeAggregates(), createSerializeLoops(),
      createOutlineControl(), createImportKernels(), createSplitCollectives(),
      createNormalize(), createLayOutTensors(), createExtractGathers(),
      createSplitRepeats(), createIsolateContractions(), createWidenFactors(),
      createMergeDuplicates(), createUnboxSelectors());
  bool isBlockwise = options.fusion && options.blockwiseAttention;
  if (isBlockwise)
    add(manager, createSinkMasks(), createSplitScores(), createUnstackScores());
  add(manager, createSimplifyStacks());
  if (isBlockwise)
    add(manager, createSinkMasks(), createRebaseSoftmax(), createInlineMasks(),
        createRecomputeScores());
  if (options.fusion)
    add(manager, createFuseElementwise(), createSinkIntoPieces(),
        createReadPackedIntegers(), createFuseElementwise(),
        createSimplifyPackedReads(), createHoistScales(),
        createFuseRaggedWeights());
  add(manager, createAssignLayouts());
  if (options.fusion)
    add(manager, createFuseElementwise());
  add(manager, createSplitSums(), createBufferizeKernels(),
      createScheduleKernels(), createMarkWeightWork());
  if (options.fusion)
    add(manager, createPrepareQuantizedWeights());
}

void toGroups(OpPassManager &manager, const Options &options,
              LayerFolding *folding) {
  add(manager, createFormGroups({options.fusion, options.blockwiseAttention}));
  addStep(manager, "note-kernel-names", folding,
          &LayerFolding::noteKernelNames);
  add(manager, createNameKernels(),
      createChooseBlocks(
          {llvm::to_vector(options.pinnedBlocks), options.blockRank}));
}

void toKernels(OpPassManager &manager, const Options & /*options*/,
               LayerFolding *folding) {
  add(manager, createTile());
  addStep(manager, "unfold-layers", folding, &LayerFolding::unfold);
}

void toTpu(OpPassManager &manager, const Options &options,
           LayerFolding * /*folding*/) {
  if (options.overlap)
    add(manager, createOverlapCollectives());
  add(manager, createElideCopies(), createPlanMemory(),
      createDeduplicateKernels(), createLowerCollectives(), createPipeline(),
      createLowerBodies({options.forceScalar}), createSimplifyKernels(),
      createSelectArithmetic());
}

constexpr StagePipeline pipelines[] = {
    {"linalg", "Checks and shards a model, and lowers it to linalg", toLinalg},
    {"graph", "Simplifies linalg to generics that read views", toGraph},
    {"groups", "Forms fusion groups, and chooses their blocks", toGroups},
    {"kernels", "Turns fusion groups into kernels and calls", toKernels},
    {"tpu", "Allocates memory, and lowers kernels to the tpu dialect", toTpu}};

} // namespace

ArrayRef<StagePipeline> stagePipelines() { return pipelines; }

std::vector<std::string> stageNames() {
  std::vector<std::string> names = {"stablehlo"};
  for (const StagePipeline &pipeline : pipelines)
    names.push_back(pipeline.stage.str());
  return names;
}

void registerPasses() {
  registerTpucPasses();
  registerTransformsPasses();
  for (const StagePipeline &pipeline : pipelines)
    PassPipelineRegistration<>(("to-" + pipeline.stage).str(), pipeline.summary,
                               [&](OpPassManager &manager) {
                                 pipeline.addPasses(manager, Options(),
                                                    nullptr);
                               });
}

} // namespace tpuc
