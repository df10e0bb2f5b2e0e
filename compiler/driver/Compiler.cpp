#include "compiler/driver/Compiler.h"

#include "compiler/codegen/Emit.h"
#include "compiler/driver/Choices.h"
#include "compiler/import/reader/Diagnostics.h"
#include "compiler/import/reader/Reader.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Stablehlo.h"
#include "compiler/prepare/SupportedOps.h"
#include "sim/target/TargetFile.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

namespace tpuc {

#define GEN_PASS_REGISTRATION
#include "compiler/ir/Passes.h.inc"

void registerDialects(DialectRegistry &registry) {
  registry.insert<bufferization::BufferizationDialect, cf::ControlFlowDialect,
                  ml_program::MLProgramDialect, affine::AffineDialect,
                  arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  tensor::TensorDialect, stablehlo::StablehloDialect,
                  chlo::ChloDialect, sdy::SdyDialect, kernel::KernelDialect,
                  tpu::TpuDialect>();
}

std::string describeSupportedOps() {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();
  return describeSupportedOps(context);
}

void registerPasses() {
  registerTpucPasses();
  registerTransformsPasses();
}

namespace {

using Passes = std::vector<std::unique_ptr<Pass>>;

Passes passesTo(Stage stage, const Options &options) {
  Passes passes;
  auto add = [&](auto... more) { (passes.push_back(std::move(more)), ...); };
  switch (stage) {
  case Stage::Stablehlo:
    break;
  case Stage::Linalg:
    add(createCheckOps(), createInlineCalls(), createFlattenTuples(),
        createSerializeLoops(), createDebufferize(), createNameSignature(),
        createNarrowConstants(), createCheckTypes(),
        createPartition({options.topology, options.autoShard}),
        createExpandCollectives(),
        createStablehloToLinalg({llvm::to_vector(options.shapes)}));
    break;
  case Stage::Kernels:
    // Upstream's decompositions index by affine ops.
    add(createDecomposeAggregates(), createSerializeLoops(),
        createOutlineControl(), createImportKernels(), createSplitCollectives(),
        createNormalize(), createExtractGathers(), createSplitRepeats(),
        createIsolateContractions(), createMergeDuplicates());
    // After merging, which would let bodies capture its constants.
    add(createUnboxSelectors());
    if (options.fusion)
      add(createFuseElementwise(), createHoistScales());
    add(createAssignLayouts());
    if (options.fusion)
      add(createFuseElementwise());
    add(createSplitSums(), createBufferizeKernels(), createMarkWeightWork(),
        createFormGroups({options.fusion, options.blockwiseAttention}),
        createNameKernels(),
        createChooseBlocks(
            {llvm::to_vector(options.pinnedBlocks), options.blockRank}));
    break;
  case Stage::Tpu:
    add(createOverlapCollectives(), createPlanMemory({options.vmemResidency}),
        createDeduplicateKernels(), createLowerCollectives(), createPipeline(),
        createLowerBodies({options.forceScalar}));
    break;
  }
  return passes;
}

class Compilation {
public:
  Compilation(StringRef source, StringRef origin, const Options &options)
      : options(options), context(MLIRContext::Threading::DISABLED),
        diagnostics(context, origin, source) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.printOpOnDiagnostic(false);

    module = readModule(context, source, origin);
    check(success(static_cast<bool>(module)));
    Builder builder(&context);
    (*module)->setAttr(attr::target, builder.getStringAttr(
                                         printTargetBriefly(options.target)));
    (*module)->setAttr(attr::passes,
                       builder.getI64IntegerAttr(options.matmulPasses));
  }

  void runTo(Stage last, Choices *choices = nullptr) {
    for (Stage stage : {Stage::Linalg, Stage::Kernels, Stage::Tpu}) {
      if (stage > last)
        return;
      if (stage == Stage::Kernels)
        attachSchedule();
      for (std::unique_ptr<Pass> &pass : passesTo(stage, options))
        run(std::move(pass));
      // What the input can get wrong shows by then.
      if (stage == Stage::Linalg)
        check(verify(*module));
      if (stage == Stage::Kernels && choices)
        *choices = {describeChoices(options.target, entryOf(*module)),
                    describeParallelism(entryOf(*module))};
      if (stage == Stage::Kernels)
        run(createTile());
    }
    // The entry is not tidied: values that live across calls crowd them out.
    for (auto function : module->getOps<func::FuncOp>()) {
      if (isEntry(function))
        continue;
      PassManager manager = PassManager::on<func::FuncOp>(&context);
      manager.enableVerifier(options.verifyEach);
      manager.addPass(createCanonicalizerPass());
      manager.addPass(createLoopInvariantCodeMotionPass());
      manager.addPass(createCSEPass());
      check(manager.run(function));
    }
    run(createSelectArithmetic());
  }

  std::string print() {
    std::string text;
    llvm::raw_string_ostream out(text);
    module->print(out);
    return text;
  }

  tpusim::Executable emit() {
    FailureOr<tpusim::Executable> executable = emitExecutable(*module);
    check(executable);
    executable->target = options.target; // With its provenance.
    tpusim::verify(*executable);
    return std::move(*executable);
  }

private:
  void check(LogicalResult result) const {
    if (failed(result))
      throw diagnostics.error();
  }

  void attachSchedule() {
    Builder builder(&context);
    if (options.followsXla)
      (*module)->setAttr(attr::xlaSchedule, builder.getUnitAttr());
    // A few temporaries are live at once, beside the kernels' blocks.
    const Target &target = options.target;
    if (options.vmemResidency && target.cores == 1)
      (*module)->setAttr(
          attr::residentBytes,
          builder.getI64IntegerAttr(
              (target.vmemBytes() - target.kernelBudgetBytes()) / 4));
  }

  void run(std::unique_ptr<Pass> pass) {
    std::string name = pass->getArgument().str();
    spdlog::stopwatch watch;
    PassManager manager(&context);
    manager.enableVerifier(options.verifyEach);
    manager.addPass(std::move(pass));
    check(manager.run(*module));
    spdlog::debug("{:.3f} s in {}", watch.elapsed().count(), name);
  }

  const Options &options;
  MLIRContext context;
  Diagnostics diagnostics;
  OwningOpRef<ModuleOp> module;
};

} // namespace

tpusim::Executable compile(std::string_view source, std::string_view origin,
                           const Options &options, Choices *choices) {
  Compilation compilation(source, origin, options);
  compilation.runTo(Stage::Tpu, choices);
  return compilation.emit();
}

std::string compileToText(std::string_view source, std::string_view origin,
                          const Options &options, Stage stage) {
  Compilation compilation(source, origin, options);
  compilation.runTo(stage);
  return compilation.print();
}

} // namespace tpuc
