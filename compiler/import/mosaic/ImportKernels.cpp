#include "compiler/analysis/StridedLayout.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/import/mosaic/Budget.h"
#include "compiler/import/mosaic/IndexMaps.h"
#include "compiler/import/mosaic/MosaicTranslator.h"
#include "compiler/import/mosaic/Stretches.h"
#include "compiler/import/stablehlo/StablehloToLinalg.h"
#include "compiler/ir/Passes.h"

#include "mlir/IR/Verifier.h"

namespace tpuc {
#define GEN_PASS_DEF_IMPORTKERNELS
#include "compiler/ir/Passes.h.inc"

namespace mosaic {
namespace {

using kernel::Role;

class KernelImporter {
public:
  KernelImporter(Operation *call, SymbolTable &symbols)
      : target(targetOf(call)), call(call), symbols(symbols),
        source(MosaicKernel::read(call)), builder(call->getContext()),
        s(builder, call->getLoc()) {}

  void run() {
    keepUnusedOutputsOnChip();
    orderBlocks();
    createFunction();
    buildIndexMaps();
    buildBody();
    lowerAndCheck(function.getPositions());
    lowerAndCheck(function.getBody());
    positionBlocks();
    checkStores();
    check(checkBudget(target, function, source.name, resources.names));
    check(verify(function));
    check(outlineStretches(function, symbols));
    replaceCall();
  }

private:
  void check(LogicalResult result) const {
    if (failed(result))
      throw KernelError{s.location};
  }

  static bool isAliasedInput(const KernelOperand &operand) {
    return operand.role == Role::Input && operand.alias;
  }

  /// Older kernels, such as splash attention, ask for scratch as an output of
  /// one block that nobody reads. Real cores all store it, and race without
  /// harm. As scratch, it does not keep our cores from sharing the grid.
  void keepUnusedOutputsOnChip() {
    for (KernelOperand &operand : source.operands)
      if (target.cores > 1 && source.parallelDims > 0 && !call->use_empty() &&
          operand.role == Role::Output && operand.tensor.use_empty() &&
          !operand.alias && operand.buffers > 0 && operand.isOneBlock())
        operand.role = Role::Scratch;
  }

  void orderBlocks() {
    for (const KernelOperand &operand : source.operands)
      if (operand.role != Role::Scratch)
        blocks.push_back(&operand);
    std::ranges::stable_partition(blocks, [](const KernelOperand *operand) {
      return !isAliasedInput(*operand);
    });
  }

  size_t numberOf(size_t operand) const {
    return llvm::find(blocks, &source.operands[operand]) - blocks.begin();
  }

  kernel::BlockAttr describe(const KernelOperand &operand) {
    int64_t alias = -1;
    if (isAliasedInput(operand))
      alias = static_cast<int64_t>(numberOf(operand.alias.value_or(0)));
    TypedAttr padding;
    if (operand.countsElements && operand.role == Role::Input)
      padding = builder.getZeroAttr(operand.type.getElementType());
    return builder.getAttr<kernel::BlockAttr>(
        operand.role, operand.buffers, 0,
        builder.getDenseI64ArrayAttr(operand.sizes),
        builder.getDenseI64ArrayAttr(
            StridedLayout::rowMajor(operand.sizes).strides),
        padding, alias);
  }

  void createFunction() {
    SmallVector<Attribute> described;
    SmallVector<Type> types(source.grid.size(), builder.getIndexType());
    Shape keptInHbm;
    for (const KernelOperand *operand : blocks) {
      if (operand->isKeptInHbm)
        keptInHbm.push_back(std::ssize(described));
      described.push_back(describe(*operand));
      types.push_back(operand->type);
      resources.names.push_back(operand->name);
    }
    function = s.create<kernel::FuncOp>("custom", source.grid,
                                        builder.getArrayAttr(described),
                                        /*exchange=*/nullptr);
    symbols.insert(function);
    function.setCustom(true);
    function.setPrefetched(source.prefetched);
    function.setKeptInHbm(keptInHbm);
    function.setVmemLimit(
        std::min(target.vmemBytes(),
                 source.vmemLimitBytes.value_or(target.kernelBudgetBytes())));
    auto start = [&](Region &region, ArrayRef<Type> arguments) {
      region.emplaceBlock().addArguments(
          arguments, SmallVector<Location>(arguments.size(), s.location));
    };
    start(function.getPositions(),
          ArrayRef(types).take_front(source.grid.size() + source.prefetched));
    start(function.getBody(), types);
    resources.function = function;
    resources.lowestSemaphore = resources.nextSemaphore =
        maxKernelOperands(target);
  }

  ValueRange gridIndexOf(Region &region) const {
    return region.getArguments().take_front(source.grid.size());
  }

  /// The region yields the indices of blocks, until `positionBlocks`.
  void buildIndexMaps() {
    Region &region = function.getPositions();
    builder.setInsertionPointToStart(&region.front());
    SmallVector<Value> indices;
    for (const KernelOperand *operand : blocks) {
      if (operand->indexMap)
        llvm::append_range(indices, translateIndexMap(*operand));
      else if (operand->buffers > 0)
        indices.append(operand->type.getRank(), s.index(0));
    }
    s.create<kernel::YieldOp>(indices);
  }

  SmallVector<Value> translateIndexMap(const KernelOperand &operand) {
    Region &region = function.getPositions();
    MosaicOp map(operand.indexMap);
    MosaicTranslator translator(builder, resources, gridIndexOf(region));
    translator.bindGridIndex(map);
    ValueRange scalars =
        map.body().getArguments().drop_front(source.grid.size());
    size_t extents = llvm::count_if(source.grid, ShapedType::isDynamic);
    for (auto [argument, number] :
         llvm::zip(scalars, llvm::seq(extents, source.prefetched)))
      translator.bind(argument, Ref::ofBlock(s, blocks[number]->name,
                                             region.getArgument(
                                                 source.grid.size() + number)));
    SmallVector<Value> indices = translator.translate(map.body());
    map.require(std::ssize(indices) == operand.type.getRank() &&
                    llvm::all_of(indices,
                                 [](Value index) {
                                   return index.getType().isSignlessInteger(32);
                                 }),
                "list of indices for " + operand.name);
    for (Value &index : indices)
      index = s.make<arith::IndexCastOp>(builder.getIndexType(), index);
    return indices;
  }

  void buildBody() {
    builder.setInsertionPointToStart(&function.getBody().front());
    SmallVector<Value> gridIndex = gridIndexOf(function.getBody());
    MosaicTranslator translator(builder, resources, gridIndex);
    MosaicOp main(source.function);
    translator.bindGridIndex(main);
    Value isFirst = s.boolean(true);
    for (Value index : gridIndex)
      isFirst = s.both(s.equals(index, 0), isFirst);

    auto refOf = [&](size_t number) {
      return Ref::ofBlock(s, source.operands[number].name,
                          function.getBlockArgument(numberOf(number)));
    };
    for (auto [number, operand] : llvm::enumerate(source.operands)) {
      if (!operand.argument)
        continue;
      if (!operand.type)
        translator.bind(operand.argument,
                        translator.addSemaphores(operand.name, operand.sizes));
      else if (operand.role == Role::Scratch)
        translator.bind(operand.argument,
                        translator.addScratch(
                            operand.name, spaceOf(operand.type), operand.sizes,
                            operand.type.getElementType()));
      else
        translator.bind(operand.argument, refOf(number));
      if (std::optional<size_t> input = findSharedBuffer(operand))
        s.when(isFirst,
               [&] { translator.copyAndWait(refOf(*input), refOf(number)); });
    }
    main.require(translator.translate(main.body()).empty(), "result");
    s.create<kernel::YieldOp>(ValueRange());

    if (resources.lowestSemaphore < std::ssize(blocks))
      throw KernelError{s.location,
                        "the kernel needs more semaphores than dma.semaphores"};
    function.setSemaphores(maxKernelOperands(target) -
                           resources.lowestSemaphore);
    if (!resources.lifetimes.empty())
      resources.lifetimes.resize(resources.names.size(), INT64_MAX);
    function.setLifetimes(resources.lifetimes);
  }

  /// Returns the input that an output aliases, if both are a single block. A
  /// real chip gives them one buffer, so the output must start with the input's
  /// contents.
  std::optional<size_t> findSharedBuffer(const KernelOperand &output) const {
    if (output.role != Role::Output || !output.alias || output.buffers == 0)
      return std::nullopt;
    return output.isOneBlock() &&
                   source.operands[*output.alias].type == output.type
               ? output.alias
               : std::nullopt;
  }

  void lowerAndCheck(Region &region) {
    check(lowerStablehloIn(region.front()));
    scalarize(region);
    if (&region == &function.getBody())
      return;
    Operation *stray = nullptr;
    region.walk([&](Operation *op) {
      if (isa<kernel::CopyOp, memref::StoreOp, tensor::ExtractOp,
              kernel::WriteOp>(op))
        stray = op;
    });
    if (stray)
      throw KernelError{stray->getLoc(),
                        "an index map can only compute on scalars"};
  }

  void positionBlocks() {
    Operation *yield = function.getPositions().front().getTerminator();
    builder.setInsertionPoint(yield);
    int64_t parallelDims = source.parallelDims;
    Shape storedOnce;
    size_t first = 0;
    for (auto [number, operand] : llvm::enumerate(blocks)) {
      size_t rank = operand->buffers == 0 ? 0 : operand->type.getRank();
      IndexMap map(*operand, yield->getOperands().slice(first, rank),
                   source.grid);
      if (operand->indexMap)
        yield->setOperands(
            first, rank,
            map.buildPositions(s, gridIndexOf(function.getPositions())));
      first += rank;
      if (operand->role != Role::Output || operand->buffers == 0)
        continue;
      if (operand->indexMap) {
        bool keeps = keepsOldContents(function.getBlockArgument(number));
        if (!map.checkVisits(keeps) && keeps)
          storedOnce.push_back(static_cast<int64_t>(number));
      }
      for (int64_t dim = 0; dim < parallelDims && target.cores > 1; ++dim) {
        if (source.grid[dim] == 1 || map.dependsOn(dim))
          continue;
        emitWarning(s.location, "dimension ")
            << dim << " of the grid is marked parallel, but its steps share a "
            << "block of " << operand->name << "; cores will not share it out";
        parallelDims = dim;
      }
    }
    function.setStoredOnce(storedOnce);
    if (target.cores > 1)
      function.setParallelDims(parallelDims);
  }

  /// Refuses an output that is never written. Erases the `kernel.written` marks
  /// of those that every grid step writes, which need no check at run time.
  void checkStores() {
    SmallVector<SmallVector<Operation *>> marks(blocks.size());
    function.walk([&](kernel::WrittenOp written) {
      marks[written.getNumber()].push_back(written);
    });
    for (auto [operand, own] : llvm::zip(blocks, marks)) {
      if (operand->role == Role::Output && own.empty() &&
          (operand->buffers > 0 || !operand->alias))
        throw KernelError{s.location, operand->name + " is never written"};
      if (operand->buffers == 0 || llvm::any_of(own, [&](Operation *mark) {
            return mark->getParentOp() == function;
          }))
        llvm::for_each(own, std::mem_fn(&Operation::erase));
    }
  }

  void replaceCall() {
    builder.setInsertionPoint(call);
    SmallVector<Value> inputs, dests, results;
    for (const KernelOperand *operand : blocks) {
      if (operand->role == Role::Output)
        results.push_back(operand->tensor);
      if (operand->role == Role::Input && !operand->alias)
        inputs.push_back(operand->tensor);
      else if (operand->role == Role::Output)
        dests.push_back(operand->alias
                            ? source.operands[*operand->alias].tensor
                            : createEmpty(builder, s.location,
                                          shapeOf(operand->tensor),
                                          operand->type.getElementType()));
    }
    auto replacement = s.create<kernel::CallOp>(
        ValueRange(results).getTypes(), function.getSymName(), inputs, dests,
        /*work=*/nullptr, source.name);
    for (auto [old, result] : llvm::zip(results, replacement.getResults()))
      old.replaceAllUsesWith(result);
    call->erase();
  }

  const Target &target;
  Operation *call;
  SymbolTable &symbols;
  MosaicKernel source;
  OpBuilder builder;
  Scalars s;
  /// The operands that are cut from tensors, in the function's order.
  SmallVector<const KernelOperand *> blocks;
  kernel::FuncOp function;
  KernelResources resources;
};

} // namespace
} // namespace mosaic

namespace {

struct ImportKernels : impl::ImportKernelsBase<ImportKernels> {
  void runOnEntry(func::FuncOp entry) override {
    SymbolTable symbols(getOperation());
    try {
      for (func::FuncOp graph : graphsOf(entry))
        for (Operation &op : llvm::make_early_inc_range(graph.front()))
          if (isKernelCall(&op))
            import(&op, symbols);
    } catch (const mosaic::KernelError &error) {
      if (!error.cause.empty())
        emitError(error.location, error.cause);
      signalPassFailure();
    }
  }

  static void import(Operation *call, SymbolTable &symbols) {
    if (call->getNumResults() == 0)
      throw mosaic::KernelError{call->getLoc(),
                                "unsupported kernel without an output"};
    // A kernel is dropped with its results, like any other op.
    if (auto kept = call->getAttrOfType<BoolAttr>("has_side_effect");
        kept && kept.getValue() && call->use_empty())
      throw mosaic::KernelError{call->getLoc(),
                                "unsupported kernel with has_side_effect, of "
                                "which no output is used"};
    mosaic::KernelImporter(call, symbols).run();
  }
};

} // namespace
} // namespace tpuc
