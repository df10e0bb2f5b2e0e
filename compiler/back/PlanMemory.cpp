#include "compiler/Passes.h"
#include "compiler/Scalars.h"
#include "compiler/back/Arena.h"

namespace tpuc {
#define GEN_PASS_DEF_PLANMEMORY
#include "compiler/Passes.h.inc"

namespace {

using Role = tpusim::Buffer::Role;

constexpr int64_t alignmentBytes = 512;

/// The tensor whose memory `tensor` is in. A call's result is in that of its
/// destination, and only reshapes remain as views.
Value storageOf(Value tensor) {
  while (true) {
    if (auto view = tensor.getDefiningOp<kernel::ViewOp>())
      tensor = view.getSource();
    else if (auto call = tensor.getDefiningOp<kernel::CallOp>())
      tensor = call.getDests()[cast<OpResult>(tensor).getResultNumber()];
    else
      return tensor;
  }
}

int64_t bytesOf(Value tensor) {
  return productOf(shapeOf(tensor)) * elementBytesOf(tensor.getType());
}

/// Inputs, results and constants are buffers of their own. All other tensors
/// share one scratch buffer, in which each lives from its first call to its
/// last.
class MemoryPlanner {
public:
  explicit MemoryPlanner(func::FuncOp entry)
      : entry(entry), declarations(entry), builder(entry.getContext()) {}

  LogicalResult run() {
    Block &body = entry.front();
    for (Operation &op : body)
      if (!isa<kernel::CallOp, kernel::ViewOp, tensor::EmptyOp,
               arith::ConstantOp, func::ReturnOp>(op))
        return emitError(op.getLoc(), "unsupported operation '")
               << op.getName() << "'";
    declareSignature();
    for (auto constant : body.getOps<arith::ConstantOp>())
      declare(Role::Constant,
              uniqueName("constant" + std::to_string(names.size())), constant,
              false, dyn_cast<ElementsAttr>(constant.getValue()));
    placeTemporaries();

    auto *launches = new Block;
    builder.setInsertionPointToStart(launches);
    for (auto call : body.getOps<kernel::CallOp>())
      kernel::LaunchOp::create(builder, call.getLoc(), call.getCalleeAttr(),
                               llvm::map_to_vector(call.getOperands(),
                                                   [&](Value tensor) {
                                                     return addressOf(
                                                         storageOf(tensor),
                                                         call.getLoc());
                                                   }))
          ->setAttr(attr::scratchBytes,
                    builder.getI64IntegerAttr(liveBytes.lookup(call)));
    func::ReturnOp::create(builder, entry.getLoc());
    body.dropAllReferences();
    body.erase();
    entry.getBody().push_back(launches);
    entry.removeArgAttrsAttr();
    entry.removeResAttrsAttr();
    entry.setType(builder.getFunctionType({}, {}));
    return success();
  }

private:
  struct Place {
    StringAttr buffer;
    int64_t offset = 0;
  };

  StringAttr uniqueName(std::string name) {
    while (!names.insert(name).second)
      name += '_';
    return builder.getStringAttr(name);
  }

  void declare(Role role, StringAttr name, Value tensor, bool isUnsigned,
               ElementsAttr values = {}) {
    tpu::DeclareOp::create(declarations, tensor.getLoc(), role, name.strref(),
                           elementTypeOf(tensor.getType(), isUnsigned),
                           shapeOf(tensor), values);
    places[storageOf(tensor)] = {name};
  }

  void declareSignature() {
    auto declareOne = [&](Role role, std::string name, Value tensor,
                          DictionaryAttr marks) {
      NamedAttrList list(marks);
      if (auto given = dyn_cast_or_null<StringAttr>(list.get(attr::name)))
        name = given.str();
      declare(list.get(attr::weight) ? Role::Constant : role, uniqueName(name),
              tensor, list.get(attr::isUnsigned) != nullptr);
    };
    for (auto [i, argument] : llvm::enumerate(entry.getArguments()))
      declareOne(Role::Input, "arg" + std::to_string(i), argument,
                 entry.getArgAttrDict(i));
    for (auto [i, result] : llvm::enumerate(entry.front().back().getOperands()))
      declareOne(Role::Output, "out" + std::to_string(i), result,
                 entry.getResultAttrDict(i));
  }

  void placeTemporaries() {
    DenseMap<Value, Operation *> lastCall;
    for (auto call : entry.getOps<kernel::CallOp>())
      for (Value tensor : llvm::map_range(call.getOperands(), storageOf))
        if (!places.contains(tensor))
          lastCall[tensor] = call;
    if (lastCall.empty())
      return;

    StringAttr scratch = uniqueName("scratch");
    Arena arena(0, INT64_MAX);
    for (auto call : entry.getOps<kernel::CallOp>()) {
      auto tensors = llvm::map_to_vector(call.getOperands(), storageOf);
      for (Value tensor : tensors)
        if (!places.contains(tensor))
          places[tensor] = {
              scratch,
              arena
                  .allocate(roundUp(std::max<int64_t>(bytesOf(tensor), 1),
                                    alignmentBytes))
                  .value_or(0)};
      liveBytes[call] = arena.takenBytes();
      for (Value tensor : tensors)
        if (lastCall.lookup(tensor) == call)
          arena.release(places[tensor].offset);
    }
    tpu::DeclareOp::create(declarations, entry.getLoc(), Role::Scratch,
                           scratch.strref(), ElementType::U8,
                           Shape{arena.peakBytes()}, ElementsAttr());
  }

  Value addressOf(Value storage, Location location) {
    Place place = places.lookup(storage);
    return Scalars(builder, location)
        .add(tpu::BufferOp::create(builder, location, builder.getIndexType(),
                                   place.buffer),
             place.offset);
  }

  func::FuncOp entry;
  OpBuilder declarations, builder;
  llvm::StringSet<> names;
  DenseMap<Value, Place> places;
  DenseMap<Operation *, int64_t> liveBytes;
};

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    if (!entry || failed(MemoryPlanner(entry).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc
