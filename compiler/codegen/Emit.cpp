#include "compiler/codegen/Emit.h"

#include "compiler/codegen/FunctionEmitter.h"
#include "compiler/codegen/LabelCalls.h"
#include "compiler/codegen/ScalarRegisters.h"
#include "compiler/ir/Passes.h"
#include "sim/support/PackedElements.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace tpuc {
namespace {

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
  // MLIR gives each 4-bit element a byte of its own.
  if (std::ssize(raw) != productOf(type.shape) * byteSizeOf(type.element))
    return emitError(location, "the constant has no dense values, or too few");
  if (isPacked(type.element))
    for (int64_t i = 0; i < std::ssize(raw); ++i)
      tpusim::writePacked(bytes.data(), i, static_cast<std::byte>(raw[i]));
  else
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
    buffer.sharding.setFlatSplits(declaration.getSplits());
    buffer.sharding.wholeShape = declaration.getWholeShape().vec();
    buffer.order = declaration.getOrder().vec();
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

} // namespace

FailureOr<tpusim::Executable> emitExecutable(ModuleOp module) {
  func::FuncOp entry = entryOf(module);
  Emission emission;
  if (!entry || failed(declareBuffers(module, emission)))
    return failure();
  emission.executable.target = targetOf(module);
  emission.executable.cores = targetOf(module).cores;
  emission.executable.topology = topologyOf(module);
  labelCalls(module, emission);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!isEntry(function))
      emission.kernelSlots =
          std::max(emission.kernelSlots, ScalarRegisters(function, 0).count());
    if (auto buffers =
            function->getAttrOfType<kernel::BuffersAttr>(attr::buffers))
      emission.smemBlockBytes =
          std::max(emission.smemBlockBytes, buffers.getSmemBytes());
  }

  std::vector<tpusim::Instruction> &code = emission.executable.code;
  if (failed(emitFunction(emission, entry)))
    return failure();
  llvm::StringMap<int64_t> starts;
  for (auto function : module.getOps<func::FuncOp>()) {
    starts[function.getName()] = std::ssize(code);
    if (function.getName() == loadEntryName)
      emission.executable.loadEntry = code.size();
    if (function != entry && failed(emitFunction(emission, function)))
      return failure();
  }
  for (auto [index, callee] : emission.calls)
    code[index].operand(0).value = starts.lookup(callee);
  return std::move(emission.executable);
}

} // namespace tpuc
