#include "compiler/driver/Compiler.h"

#include "compiler/codegen/Emit.h"
#include "compiler/driver/Choices.h"
#include "compiler/driver/Pipelines.h"
#include "compiler/fold/LayerFolding.h"
#include "compiler/import/reader/Diagnostics.h"
#include "compiler/import/reader/Reader.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Stablehlo.h"
#include "compiler/prepare/SupportedOps.h"
#include "sim/support/Errors.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

namespace tpuc {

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

namespace {

/// Logs the time of each pass, and prints the IR after those that were asked
/// for.
class PassWatcher : public PassInstrumentation {
public:
  explicit PassWatcher(const Options &options) : wanted(options.printAfter) {}

  void runAfterPass(Pass *pass, Operation *op) override {
    // Some of our passes run passes of MLIR inside them.
    if (--depth > 0)
      return;
    StringRef name = pass->getArgument();
    spdlog::debug("{:.3f} s in {}", watch.elapsed().count(), name.str());
    if (llvm::is_contained(wanted, name) || llvm::is_contained(wanted, "all")) {
      std::string text;
      llvm::raw_string_ostream(text) << *op;
      fmt::print(stderr, "// ----- After {}\n{}\n", name.str(), text);
    }
  }

  void runBeforePass(Pass * /*pass*/, Operation * /*op*/) override {
    if (depth++ == 0)
      watch.reset();
  }

private:
  ArrayRef<std::string> wanted;
  spdlog::stopwatch watch;
  int depth = 0;
};

struct ExplanationCollector : remark::detail::MLIRRemarkStreamerBase {
  explicit ExplanationCollector(std::vector<std::string> &lines)
      : lines(lines) {}

  void streamOptimizationRemark(const remark::detail::Remark &remark) override {
    lines.push_back(remark.getCategoryName().str() + ": " +
                    remark.getArgs().front().val);
  }

  std::vector<std::string> &lines;
};

/// The flags that make the code differ from what its schedule stands for.
std::string departuresOf(const Options &options) {
  const std::pair<bool, StringRef> flags[] = {
      {options.tunedKernels && options.followsXla == true, "--tuned-kernels"},
      {!options.fusion, "--no-fusion"},
      {!options.blockwiseAttention, "--no-blockwise-attention"},
      {!options.blockSkipping, "--no-block-skipping"},
      {!options.vmemResidency, "--no-vmem-residency"},
      {!options.overlap, "--no-collective-overlap"},
      {!options.pinnedBlocks.empty() || options.blockRank > 0,
       "--blocks or --autotune"},
      {options.forceScalar, "--force-scalar"}};
  SmallVector<StringRef> given;
  for (auto [isGiven, flag] : flags)
    if (isGiven)
      given.push_back(flag);
  return llvm::join(given, " ");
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

    module =
        readModule(context, source, origin, options.followsXla.value_or(true));
    check(success(static_cast<bool>(module)));
    Builder builder(&context);
    (*module)->setAttr(attr::machine, machineAttr(&context, options.target));
    bool isDump = (*module)->removeAttr(attr::dump) != nullptr;
    bool followsXla = options.followsXla.value_or(isDump);
    (*module)->setAttr(attr::schedule,
                       builder.getAttr<kernel::ScheduleAttr>(
                           followsXla, options.vmemResidency,
                           options.blockSkipping && options.blockwiseAttention,
                           isDump && followsXla, options.tunedKernels));
    (*module)->setAttr(attr::passes,
                       builder.getI64IntegerAttr(options.matmulPasses));
  }

  void runTo(StringRef lastStage, Choices *choices = nullptr,
             LayerFolding *folding = nullptr) {
    if (choices && options.explains)
      check(remark::enableOptimizationRemarks(
          context, std::make_unique<ExplanationCollector>(choices->declined),
          std::make_unique<remark::RemarkEmittingPolicyAll>(),
          {.missed = ".*"}));
    ArrayRef<StagePipeline> pipelines = stagePipelines();
    while (!pipelines.empty() && pipelines.back().stage != lastStage)
      pipelines = pipelines.drop_back();
    checkPassNames(pipelines);
    for (const StagePipeline &pipeline : pipelines) {
      PassManager manager(&context, ModuleOp::getOperationName());
      manager.enableVerifier(options.verifyEach);
      manager.addInstrumentation(std::make_unique<PassWatcher>(options));
      pipeline.addPasses(manager, options, folding);
      check(manager.run(*module));
      // Whatever the input can get wrong shows by the end of this stage.
      if (pipeline.stage == "linalg")
        check(verify(*module));
      if (pipeline.stage == "groups" && choices) {
        choices->kernels = describeChoices(entryOf(*module));
        choices->parallelism = describeParallelism(entryOf(*module));
      }
    }
  }

  /// Call this before any pass. Results count as `flatten-tuples` leaves them.
  std::vector<size_t> findComplexResults() {
    auto entry = module->lookupSymbol<func::FuncOp>(entryName);
    for (auto function : module->getOps<func::FuncOp>())
      entry = !entry && function.isPublic() ? function : entry;
    SmallVector<Type> leaves;
    if (entry)
      TupleType::get(&context, entry.getResultTypes())
          .getFlattenedTypes(leaves);
    llvm::erase_if(leaves, llvm::IsaPred<stablehlo::TokenType>);
    std::vector<size_t> numbers;
    for (auto [number, type] : llvm::enumerate(leaves))
      if (isa<ComplexType>(getElementTypeOrSelf(type)))
        numbers.push_back(number);
    return numbers;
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
    auto schedule =
        (*module)->getAttrOfType<kernel::ScheduleAttr>(attr::schedule);
    executable->policy = schedule.getObeysDump()    ? tpusim::Policy::Dump
                         : schedule.getFollowsXla() ? tpusim::Policy::Xla
                                                    : tpusim::Policy::Best;
    executable->departures = departuresOf(options);
    tpusim::verify(*executable);
    return std::move(*executable);
  }

private:
  void check(LogicalResult result) const {
    if (failed(result))
      throw diagnostics.error();
  }

  void checkPassNames(ArrayRef<StagePipeline> pipelines) const {
    OpPassManager all;
    for (const StagePipeline &pipeline : pipelines)
      pipeline.addPasses(all, options, nullptr);
    llvm::SetVector<StringRef> names;
    for (Pass &pass : all)
      names.insert(pass.getArgument());
    names.insert("all");
    for (const std::string &name : options.printAfter)
      if (!names.contains(name))
        throw tpusim::badInput("--print-ir-after {}: no such pass runs with "
                               "these flags; choose from {}",
                               name, llvm::join(names, ", "));
  }

  const Options &options;
  MLIRContext context;
  Diagnostics diagnostics;
  OwningOpRef<ModuleOp> module;
};

} // namespace

/// Gives each layer's kernels the choices that were made in the folded model.
static void unfoldChoices(const LayerFolding &folding,
                          const tpusim::Executable &executable,
                          Choices &choices) {
  std::map<std::string, KernelChoice> folded;
  for (KernelChoice &choice : std::exchange(choices.kernels, {}))
    folded[choice.name] = choice;
  for (const tpusim::KernelLabel &label : executable.kernels)
    if (auto found = folded.find(folding.foldedNames().lookup(label.name));
        found != folded.end())
      choices.kernels.emplace_back(found->second).name = label.name;
}

tpusim::Executable compile(std::string_view source, std::string_view origin,
                           const Options &options, Choices *choices,
                           std::vector<size_t> *complexOutputs) {
  auto attempt = [&](LayerFolding *folding) {
    Compilation compilation(source, origin, options);
    if (complexOutputs)
      *complexOutputs = compilation.findComplexResults();
    compilation.runTo(stagePipelines().back().stage, choices, folding);
    return compilation.emit();
  };
  // These options name or show the kernels of all layers.
  if (!options.foldsLayers || !options.pinnedBlocks.empty() ||
      options.explains || !options.printAfter.empty())
    return attempt(nullptr);
  LayerFolding folding;
  try {
    tpusim::Executable executable = attempt(&folding);
    if (choices && folding.hasFolded())
      unfoldChoices(folding, executable, *choices);
    return executable;
  } catch (const tpusim::Error &) {
    if (!folding.hasFolded())
      throw;
  }
  // Either the layers would not unfold, or the model has a fault of its own,
  // which this then reports with the right names.
  return attempt(nullptr);
}

std::string compileToText(std::string_view source, std::string_view origin,
                          const Options &options, std::string_view stage) {
  Compilation compilation(source, origin, options);
  compilation.runTo(stage);
  return compilation.print();
}

} // namespace tpuc
