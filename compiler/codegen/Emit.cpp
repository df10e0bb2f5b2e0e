#include "compiler/codegen/Emit.h"

#include "compiler/codegen/FunctionEmitter.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace tpuc {
namespace {

using tpusim::Tier;

FailureOr<tpusim::SharedBytes> bytesOf(ElementsAttr values,
                                       const tpusim::TensorType &type,
                                       Location location) {
  std::vector<std::byte> bytes(type.byteSize());
  ArrayRef<char> raw;
  auto dense = dyn_cast<DenseElementsAttr>(values);
  if (dense && type.element == ElementType::Bool) {
    llvm::transform(dense.getValues<bool>(), bytes.begin(),
                    [](bool flag) { return std::byte{flag}; });
    return tpusim::SharedBytes::adopt(std::move(bytes));
  }
  if (dense)
    raw = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(values))
    raw = resource.getData();
  if (raw.size() != bytes.size())
    return emitError(location, "the constant has no dense values, or too few");
  std::ranges::copy(std::as_bytes(std::span(raw)), bytes.begin());
  return tpusim::SharedBytes::adopt(std::move(bytes));
}

LogicalResult declareBuffers(ModuleOp module, Emission &emission) {
  std::vector<tpusim::Buffer> &buffers = emission.executable.buffers;
  for (auto declaration : module.getOps<tpu::DeclareOp>()) {
    emission.bufferNumbers[declaration.getName()] = std::ssize(buffers);
    tpusim::Buffer &buffer = buffers.emplace_back();
    buffer.name = declaration.getName();
    buffer.role = declaration.getRole();
    buffer.onlyAtLoad = declaration.getOnlyAtLoad();
    if (std::optional<StringRef> donor = declaration.getOverwrites())
      buffer.overwrites = emission.bufferNumbers.lookup(*donor);
    buffer.type = {declaration.getElement(), declaration.getShape().vec()};
    if (auto splits =
            declaration->getAttrOfType<DenseI64ArrayAttr>(attr::splits))
      buffer.sharding.setFlatSplits(splits.asArrayRef());
    if (auto whole =
            declaration->getAttrOfType<DenseI64ArrayAttr>(attr::wholeShape))
      buffer.sharding.wholeShape = whole.asArrayRef().vec();
    if (ElementsAttr values = declaration.getValuesAttr()) {
      FailureOr<tpusim::SharedBytes> bytes =
          bytesOf(values, buffer.type, declaration.getLoc());
      if (failed(bytes))
        return failure();
      buffer.data = *bytes;
    }
  }
  return success();
}

/// Each call is a kernel of the counters.
void labelCalls(ModuleOp module, Emission &emission) {
  SymbolTable symbols(module);
  SmallVector<func::CallOp> calls;
  for (StringRef name : {entryName, loadEntryName})
    if (auto entry = symbols.lookup<func::FuncOp>(name))
      entry.walk([&](func::CallOp call) { calls.push_back(call); });

  std::vector<tpusim::KernelLabel> &labels = emission.executable.kernels;
  for (func::CallOp call : calls) {
    Operation *callee = symbols.lookup(call.getCallee());
    auto textOf = [&](StringRef name) {
      auto text = callee->getAttrOfType<StringAttr>(name);
      return text ? text.str() : "";
    };
    SourcePlace place = SourcePlace::of(call.getLoc());
    size_t tier =
        llvm::find(tpusim::tierNames, textOf(attr::tier)) - tpusim::tierNames;
    emission.labelOfCall[call] = std::ssize(labels);
    labels.push_back({call->getAttrOfType<StringAttr>(attr::kernelName).str(),
                      place.briefly(), place.scope,
                      static_cast<Tier>(tier % std::size(tpusim::tierNames)),
                      textOf(attr::reason), textOf(attr::blocksInWords)});
    if (auto live = call->getAttrOfType<IntegerAttr>(attr::scratchBytes))
      labels.back().scratchBytes = live.getInt();
  }
}

} // namespace

FailureOr<tpusim::Executable> emitExecutable(ModuleOp module) {
  func::FuncOp entry = entryOf(module);
  std::optional<Target> target = targetOf(module);
  Emission emission;
  if (!entry || !target || failed(declareBuffers(module, emission)))
    return failure();
  emission.executable.target = *target;
  emission.executable.cores = target->cores;
  emission.executable.topology = topologyOf(module, *target);
  labelCalls(module, emission);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!isEntry(function))
      emission.kernelSlots =
          std::max(emission.kernelSlots, ScalarRegisters(function, 0).count());
    if (auto bytes = function->getAttrOfType<IntegerAttr>(attr::smemBytes))
      emission.smemBlockBytes =
          std::max(emission.smemBlockBytes, bytes.getInt());
  }

  std::vector<tpusim::Instruction> &code = emission.executable.code;
  if (failed(FunctionEmitter(emission, entry).run()))
    return failure();
  llvm::StringMap<int64_t> starts;
  for (auto function : module.getOps<func::FuncOp>()) {
    starts[function.getName()] = std::ssize(code);
    if (function.getName() == loadEntryName)
      emission.executable.loadEntry = code.size();
    if (function != entry && failed(FunctionEmitter(emission, function).run()))
      return failure();
  }
  for (auto [index, callee] : emission.calls)
    code[index].operand(0).value = starts.lookup(callee);
  return std::move(emission.executable);
}

} // namespace tpuc
