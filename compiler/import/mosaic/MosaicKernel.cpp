#include "compiler/import/mosaic/MosaicKernel.h"

#include "compiler/import/reader/Reader.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Stablehlo.h"
#include "tpusim/Error.h"

namespace tpuc::mosaic {
namespace {

using kernel::Role;

/// Those in which the ops that we take have the forms that we expect.
constexpr int64_t firstVersion = 7, lastVersion = 13;

class KernelReader {
public:
  explicit KernelReader(Operation *call) : call(call) {}

  MosaicKernel run() && {
    KernelConfig config = KernelConfig::read(call);
    kernel.vmemLimitBytes = config.vmemLimitBytes;
    checkLayouts("operand_layouts");
    checkLayouts("result_layouts");
    parseBody(config.body);
    MosaicOp function(kernel.function = findMain());
    auto name = call->getAttrOfType<StringAttr>("kernel_name");
    name = name ? name : function->getAttrOfType<StringAttr>("sym_name");
    kernel.name = name && !name.empty() ? name.str() : "kernel";
    if (std::string core = function.choice("tpu.core_type");
        !core.empty() && core != "tc")
      throw call.error("unsupported kernel for the core type '" + core + "'");
    readGrid(function);
    readOperands(function);
    readAliases();
    for (int64_t number : config.keptInHbm) {
      call.require(number >= 0 && number < std::ssize(kernel.operands),
                   "list of memory spaces");
      kernel.operands[number].isKeptInHbm = true;
    }
    return std::move(kernel);
  }

private:
  /// The body takes each array in row-major order.
  void checkLayouts(StringRef attribute) const {
    auto layouts = call->getAttrOfType<ArrayAttr>(attribute);
    for (Attribute layout :
         layouts ? layouts.getValue() : ArrayRef<Attribute>()) {
      auto minorToMajor = dyn_cast<DenseIntElementsAttr>(layout);
      call.require(minorToMajor != nullptr, attribute);
      int64_t dim = minorToMajor.size();
      for (const APInt &given : minorToMajor)
        if (given != --dim)
          throw call.error("unsupported " + attribute +
                           " of a kernel, which are not row-major");
    }
  }

  void parseBody(StringRef body) {
    MLIRContext &context = *call->getContext();
    bool allowed = context.allowsUnregisteredDialects();
    context.allowUnregisteredDialects();
    std::string cause;
    {
      ScopedDiagnosticHandler keepFirst(&context, [&](Diagnostic &diagnostic) {
        cause = cause.empty() ? diagnostic.str() : cause;
      });
      try {
        kernel.module = readModule(context, body, "");
      } catch (const tpusim::Error &error) {
        cause = error.what();
      }
    }
    context.allowUnregisteredDialects(allowed);
    if (!kernel.module)
      throw call.error("the kernel's body cannot be read: " + cause);
    kernel.module->walk([&](Operation *op) { locate(op); });
    int64_t version =
        MosaicOp(*kernel.module).integer("stable_mosaic.version", 0);
    if (version < firstVersion || version > lastVersion)
      throw call.error("unsupported Mosaic version " + Twine(version) +
                       "; this tpuc reads " + Twine(firstVersion) + " to " +
                       Twine(lastVersion));
    MosaicOp(*kernel.module)
        .checkAttributes({"stable_mosaic.version", "sym_name"});
  }

  /// JAX gives functions no line, so they take that of their first op with one.
  void locate(Operation *op) const {
    auto file = findFileLocation(op->getLoc());
    if (file && !file.getFilename().empty())
      return;
    op->setLoc(call->getLoc());
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps())
        if (op->getLoc() == call->getLoc())
          op->setLoc(inner.getLoc());
  }

  Operation *findMain() {
    for (Operation &op : kernel.module->getOps())
      if (op.hasAttr("scalar_prefetch"))
        return &op;
    throw call.error("the kernel has no main function");
  }

  Operation *findFunction(const MosaicOp &main, Attribute symbol) {
    auto name = dyn_cast_or_null<FlatSymbolRefAttr>(symbol);
    Operation *found = nullptr;
    for (Operation &op : kernel.module->getOps())
      if (name && op.getAttr("sym_name") == name.getAttr())
        found = &op;
    main.require(found != nullptr, "index map");
    return found;
  }

  void readGrid(const MosaicOp &function) {
    kernel.grid = function.integers("iteration_bounds");
    int64_t steps = 1;
    for (int64_t extent : kernel.grid) {
      if (!ShapedType::isDynamic(extent)) {
        if (extent < 1 || llvm::MulOverflow(steps, extent, steps))
          throw call.error("the kernel's grid is empty, or absurdly large");
        continue;
      }
      KernelOperand &operand = kernel.operands.emplace_back();
      operand.name = "an extent of the grid";
      operand.tensor = call.operand(kernel.operands.size() - 1);
      Type i32 = Builder(call->getContext()).getI32Type();
      call.require(operand.tensor.getType() == RankedTensorType::get({}, i32),
                   "extent of the grid");
      operand.type = denseBlockType(Space::Smem, {}, i32);
    }
    auto kinds = function->getAttrOfType<ArrayAttr>("dimension_semantics");
    function.require(kinds || !function->hasAttr("dimension_semantics"),
                     "dimension_semantics");
    for (size_t dim = 0; kinds && dim < kinds.size(); ++dim) {
      std::string kind = contentOf(kinds[dim]);
      bool isParallel = kind == "parallel" || kind == "core_parallel";
      if (!isParallel && kind != "arbitrary")
        throw function.unsupportedAttribute("dimension_semantics = " + kind);
      if (isParallel && dim < kernel.grid.size() &&
          kernel.parallelDims == static_cast<int64_t>(dim))
        ++kernel.parallelDims;
    }
  }

  void readOperands(const MosaicOp &function) {
    auto extents = std::ssize(kernel.operands);
    int64_t scalars = function.integer("scalar_prefetch");
    int64_t scratch = function.integer("scratch_operands", 0);
    int64_t inputs = call->getNumOperands() - extents - scalars;
    int64_t outputs = call->getNumResults();
    ValueRange arguments = function.body().getArguments();
    call.require(std::min({scalars, scratch, inputs}) >= 0 &&
                     std::ssize(arguments) == std::ssize(kernel.grid) +
                                                  scalars + inputs + outputs +
                                                  scratch,
                 "number of operands or results for its kernel");
    kernel.prefetched = extents + scalars;
    arguments = arguments.drop_front(kernel.grid.size());

    auto add = [&](StringRef kind, Role role, int64_t count,
                   ValueRange tensors) {
      for (int64_t i = 0; i < count; ++i) {
        KernelOperand &operand = kernel.operands.emplace_back();
        operand.name = (kind + " " + Twine(i)).str();
        operand.role = role;
        operand.tensor = tensors.empty() ? Value() : tensors[i];
        operand.argument = arguments[kernel.operands.size() - 1 - extents];
        readType(function, operand);
      }
    };
    ValueRange given = call->getOperands().drop_front(extents);
    add("prefetched input", Role::Input, scalars, given);
    add("input", Role::Input, inputs, given.drop_front(scalars));
    add("output", Role::Output, outputs, call->getResults());
    add("scratch", Role::Scratch, scratch, {});

    auto windows = function->getAttrOfType<ArrayAttr>("window_params");
    function.require(
        !function->hasAttr("window_params") ||
            (windows && llvm::all_of(windows, llvm::IsaPred<DictionaryAttr>) &&
             std::ssize(windows) <= inputs + outputs),
        "window_params");
    for (auto [number, operand] : llvm::enumerate(kernel.operands)) {
      if (number < kernel.prefetched)
        call.require(operand.type && spaceOf(operand.type) == Space::Smem,
                     operand.name);
      else if (size_t i = number - kernel.prefetched;
               operand.tensor && windows && i < windows.size())
        readWindow(function, cast<DictionaryAttr>(windows[i]), operand);
      if (operand.tensor && !operand.indexMap)
        call.require(productOf(operand.sizes) ==
                         productOf(shapeOf(operand.tensor)),
                     "shape of " + operand.name);
    }
  }

  void readType(const MosaicOp &function, KernelOperand &operand) {
    auto type =
        dyn_cast<MemRefType>(function.convert(operand.argument.getType()));
    function.require(type && type.hasStaticShape(), operand.name);
    if (!type.getLayout().isIdentity())
      throw call.error("unsupported layout of " + operand.name);
    operand.sizes = Shape(type.getShape());
    std::optional<Space> space = memorySpaceOf(function, type);
    if (operand.tensor ? !space : space == Space::Hbm)
      throw call.error("unsupported memory space for " + operand.name + ": '" +
                       contentOf(type.getMemorySpace()) + "'");
    if (!space)
      return;
    operand.type =
        denseBlockType(*space, type.getShape(), type.getElementType());
    operand.buffers = space == Space::Hbm ? 0 : 1;
    call.require(!operand.tensor || getElementTypeOrSelf(operand.tensor) ==
                                        type.getElementType(),
                 "type of " + operand.name);
  }

  void checkWindow(DictionaryAttr window, const KernelOperand &operand) const {
    for (NamedAttribute field : window) {
      std::string choice = contentOf(field.getValue());
      auto bounds = dyn_cast<DenseI64ArrayAttr>(field.getValue());
      // The revisit mode of an input has no meaning.
      bool isObeyed =
          llvm::StringSwitch<bool>(field.getName().strref())
              .Cases({"transform_indices", "window_kind"}, true)
              .Case("window_bounds",
                    bounds && bounds.asArrayRef() == ArrayRef(operand.sizes))
              .Case("pipeline_mode",
                    choice == "synchronous" || choice == "double_buffered")
              .Case("revisit_mode",
                    choice == "immediate" ||
                        (choice == "any" && operand.role == Role::Input))
              .Default(false);
      if (!isObeyed)
        throw call.error("unsupported attribute '" + field.getName().strref() +
                         (choice.empty() ? "" : " = ") + choice +
                         "' of the window of " + operand.name);
    }
  }

  void readWindow(const MosaicOp &function, DictionaryAttr window,
                  KernelOperand &operand) {
    checkWindow(window, operand);
    if (!window.get("transform_indices") || operand.buffers == 0)
      return;
    operand.indexMap = findFunction(function, window.get("transform_indices"));
    operand.sizes = Shape(shapeOf(operand.tensor));
    size_t rank = operand.type.getRank();
    call.require(operand.sizes.size() == rank && productOf(operand.sizes) > 0,
                 "shape of " + operand.name);
    operand.padLow = operand.padHigh = Shape(rank);
    if (Attribute kind = window.get("window_kind")) {
      SmallVector<Shape> edges = listsIn(kind);
      function.require(edges.size() == 2 &&
                           llvm::all_of(edges,
                                        [&](const Shape &edge) {
                                          return edge.size() == rank &&
                                                 llvm::all_of(edge,
                                                              [](int64_t n) {
                                                                return n >= 0;
                                                              });
                                        }),
                       "window");
      operand.countsElements = true;
      operand.padLow = edges[0];
      operand.padHigh = edges[1];
      if (operand.role == Role::Output &&
          (edges[0] != Shape(rank) || edges[1] != Shape(rank)))
        throw call.error("unsupported padding around " + operand.name);
    }
    if (contentOf(window.get("pipeline_mode")) != "synchronous" &&
        !operand.isOneBlock())
      operand.buffers = 2;
  }

  void readAliases() {
    auto aliases = call->getAttrOfType<ArrayAttr>("output_operand_aliases");
    for (Attribute entry :
         aliases ? aliases.getValue() : ArrayRef<Attribute>()) {
      auto alias = dyn_cast<stablehlo::RecordAttr>(entry);
      call.require(alias != nullptr, "alias");
      ArrayRef<int64_t> path = alias.list("output_tuple_indices");
      size_t input = alias.number("operand_index");
      size_t result = path.empty() ? 0 : path[0];
      size_t output = call->getNumOperands() + result;
      call.require(
          input < call->getNumOperands() && result < call->getNumResults() &&
              call->getOperand(input).getType() ==
                  call->getResult(result).getType() &&
              !kernel.operands[input].alias && !kernel.operands[output].alias,
          "alias");
      kernel.operands[output].alias = input;
      // A prefetched input is read whole before anything is written.
      if (input >= kernel.prefetched)
        kernel.operands[input].alias = output;
    }
  }

  MosaicOp call;
  MosaicKernel kernel;
};

} // namespace

MosaicKernel MosaicKernel::read(Operation *call) {
  return KernelReader(call).run();
}

} // namespace tpuc::mosaic
