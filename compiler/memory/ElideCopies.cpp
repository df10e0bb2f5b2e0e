/// Lets tensors share memory, once the order of the calls is final. There are
/// three cases:
///
///   before                     after
///   w = copy of ws[i]          w is the address of ws[i]
///   y = f(x); ys[i] = y        f writes straight into ys[i]
///   new = g(old), returned     g writes over old, if that is donated
///
/// The second also covers the copy of a loop's next state into the memory of
/// its state. Each case needs the two tensors' lives not to conflict, which is
/// read off the list of the accesses to each storage.

#include "compiler/analysis/IntegerRanges.h"
#include "compiler/analysis/LoopCounters.h"
#include "compiler/analysis/Storage.h"
#include "compiler/analysis/Updates.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_ELIDECOPIES
#include "compiler/ir/Passes.h.inc"

namespace {

/// The operands through which ops read or write a storage, in no order.
using Accesses = SmallVector<OpOperand *>;

Accesses accessesOf(Value storage) {
  Accesses accesses;
  for (SmallVector<Value> aliases = {storage}; !aliases.empty();) {
    for (OpOperand &use : aliases.pop_back_val().getUses()) {
      if (isa<kernel::ViewOp, kernel::SliceOp>(use.getOwner()))
        aliases.push_back(use.getOwner()->getResult(0));
      else if (!isa<kernel::FenceOp>(use.getOwner()))
        accesses.push_back(&use);
      if (overwrites(use))
        aliases.push_back(resultOverwriting(use));
    }
  }
  return accesses;
}

bool isBefore(OpOperand *a, OpOperand *b) {
  return a->getOwner()->isBeforeInBlock(b->getOwner());
}

bool isReturned(OpOperand *use) { return isa<func::ReturnOp>(use->getOwner()); }

/// Other chips write to the destination of a collective, at times that the
/// order of this chip's calls does not show.
bool isWrittenRemotely(OpOperand *use) {
  auto call = dyn_cast<kernel::CallOp>(use->getOwner());
  return call && call.getChannel() != 0 && overwrites(*use);
}

/// Whether an op after `first`, up to and including `last`, writes.
bool isWrittenIn(const Accesses &accesses, Operation *first, Operation *last) {
  return llvm::any_of(accesses, [&](OpOperand *use) {
    return overwrites(*use) && first->isBeforeInBlock(use->getOwner()) &&
           !last->isBeforeInBlock(use->getOwner());
  });
}

/// Moves the pure ops that compute `value` before `place`.
void hoistBefore(Value value, Operation *place) {
  Operation *op = value.getDefiningOp();
  if (!op || op->isBeforeInBlock(place))
    return;
  for (Value operand : op->getOperands())
    hoistBefore(operand, place);
  op->moveBefore(place);
}

/// Whether a scalar is known to be a multiple of `factor`.
bool isMultipleOf(Value value, int64_t factor) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant % factor == 0;
  Operation *op = value.getDefiningOp();
  auto isMultiple = [&](Value part) { return isMultipleOf(part, factor); };
  if (isa_and_nonnull<arith::MulIOp>(op))
    return llvm::any_of(op->getOperands(), isMultiple);
  return isa_and_nonnull<arith::AddIOp, arith::IndexCastOp>(op) &&
         llvm::all_of(op->getOperands(), isMultiple);
}

/// A call that only copies `part` out of `whole` or into it.
struct Copy {
  kernel::CallOp call;
  Value part, whole;
  /// The element of `whole` at which the part starts. It is null for a copy of
  /// a whole tensor.
  Value offset;
  bool writesWhole = false;

  static std::optional<Copy> of(Operation *op) {
    auto call = dyn_cast<kernel::CallOp>(op);
    if (!call || !call.getCopies() || call.getAtLoad())
      return std::nullopt;
    Copy copy = {call, call.getInputs().back(), call.getDests().front()};
    copy.writesWhole =
        productOf(shapeOf(copy.part)) <= productOf(shapeOf(copy.whole));
    if (!copy.writesWhole)
      std::swap(copy.part, copy.whole);
    if (call.getInputs().size() == 2)
      copy.offset = storageOf(call.getInputs().front())
                        .getDefiningOp<kernel::BoxOp>()
                        .getElement();
    return copy;
  }
};

class CopyElider {
public:
  explicit CopyElider(func::FuncOp entry)
      : kernels(entry->getParentOp()), counters(entry) {}

  /// Copies into tensors go first. One of them may complete a round trip with a
  /// copy out of the same place, and then both go.
  void elideIn(func::FuncOp graph) {
    for (bool writesWhole : {true, false}) {
      for (Operation &op : llvm::make_early_inc_range(graph.front())) {
        std::optional<Copy> copy = Copy::of(&op);
        if (!copy || copy->writesWhole != writesWhole)
          continue;
        StringRef obstacle = findObstacleInOffset(*copy);
        if (obstacle.empty())
          obstacle = writesWhole ? writeInPlace(*copy) : readInPlace(*copy);
        if (!obstacle.empty())
          explain(&op, "placement",
                  "'" + copy->call.getLabel() + "' stays a copy: " + obstacle);
      }
    }
    // Calls are not erased here, since one that writes to a slice is needed
    // even if nothing uses its result.
    for (auto box : llvm::to_vector(graph.getOps<kernel::BoxOp>()))
      eraseIfUnused(box);
  }

  /// Gives each result that has new memory that of a donated argument, if one
  /// of its type is no longer needed by then. New values follow the other
  /// results in the order of their arguments, so both are taken from the end.
  void reuseDonations(func::FuncOp entry) {
    SmallVector<std::pair<BlockArgument, Accesses>> donors;
    for (BlockArgument argument : llvm::reverse(entry.getArguments()))
      if (Accesses accesses = accessesOf(argument);
          canDonate(argument, accesses))
        donors.emplace_back(argument, accesses);
    if (donors.empty())
      return;
    for (OpOperand &result :
         llvm::reverse(entry.front().back().getOpOperands())) {
      Value fresh = storageOf(result.get());
      if (!isFresh(fresh) || !overwrites(*fresh.use_begin()) ||
          llvm::any_of(accessesOf(fresh), isWrittenRemotely))
        continue;
      OpOperand &first = *fresh.use_begin();
      auto *donor = llvm::find_if(donors, [&](const auto &candidate) {
        const auto &[argument, accesses] = candidate;
        return argument.getType() == result.get().getType() &&
               splitsOf(
                   entry.getArgAttr(argument.getArgNumber(), attr::sharding)) ==
                   splitsOf(entry.getResultAttr(result.getOperandNumber(),
                                                attr::sharding)) &&
               llvm::all_of(accesses, [&](OpOperand *use) {
                 return isBefore(use, &first) || isReadJustBefore(*use, first);
               });
      });
      if (donor == donors.end())
        continue;
      OpBuilder builder(first.getOwner());
      first.set(
          createReshape(builder, fresh.getLoc(), donor->first, shapeOf(fresh)));
      fresh.getDefiningOp()->erase();
      donors.erase(donor);
    }
  }

private:
  static bool isFresh(Value storage) {
    return storage.getDefiningOp<tensor::EmptyOp>() && storage.hasOneUse();
  }

  static ArrayRef<int64_t> splitsOf(Attribute sharding) {
    return sharding
               ? cast<kernel::ShardingAttr>(sharding).getSplits().asArrayRef()
               : ArrayRef<int64_t>();
  }

  /// A timing-only run knows the values of an input only if no kernel writes to
  /// its memory. So an argument that might steer the program is left alone.
  bool canDonate(BlockArgument argument, const Accesses &accesses) const {
    auto steers = [&](OpOperand *use) {
      auto call = dyn_cast<kernel::CallOp>(use->getOwner());
      if (!call)
        return !isa<kernel::ControlOp>(use->getOwner());
      Value block = kernelOf(call).getBlockArgument(use->getOperandNumber());
      return spaceOf(cast<MemRefType>(block.getType())) == Space::Smem;
    };
    return isDonated(argument) &&
           isa<FloatType>(getElementTypeOrSelf(argument)) &&
           productOf(shapeOf(argument)) > 1 &&
           llvm::none_of(accesses, [&](OpOperand *use) {
             return overwrites(*use) || isReturned(use) || steers(use);
           });
  }

  kernel::FuncOp kernelOf(kernel::CallOp call) const {
    return kernels.lookup<kernel::FuncOp>(call.getCallee());
  }

  /// Whether `read` and `write` are operands of one generated kernel, which has
  /// the same block of both in every grid step. Each block is then loaded
  /// before it is stored, and never afterwards, so they can be one tensor.
  bool isReadJustBefore(OpOperand &read, OpOperand &write) const {
    auto call = dyn_cast<kernel::CallOp>(read.getOwner());
    if (!call || call != write.getOwner() || overwrites(read))
      return false;
    kernel::FuncOp function = kernelOf(call);
    size_t in = read.getOperandNumber(), out = write.getOperandNumber();
    kernel::BlockAttr a = function.getBlock(in), b = function.getBlock(out);
    return !function.getCustom() && a.getBuffers() > 0 && b.getBuffers() > 0 &&
           a.getOffset() == b.getOffset() && a.getSizes() == b.getSizes() &&
           a.getStrides() == b.getStrides() &&
           function.getBlockArgument(in).getType() ==
               function.getBlockArgument(out).getType() &&
           llvm::equal(function.getPositionsOf(in),
                       function.getPositionsOf(out), areComputedAlike);
  }

  StringRef findObstacleInOffset(const Copy &copy) const {
    if (!copy.offset)
      return "";
    if (!counters.determine(copy.offset))
      return "its offset depends on data";
    int64_t elements = productOf(shapeOf(copy.whole));
    if (!counters.staysWithin(copy.offset,
                              elements - productOf(shapeOf(copy.part))))
      return "its offset may be out of range";
    if (int64_t packing = ceilDiv(elements, byteSizeOf(copy.whole));
        packing > 1 && !isMultipleOf(copy.offset, packing))
      return "it may start in the middle of a byte";
    return "";
  }

  /// Returns the obstacle, if there is one.
  StringRef readInPlace(const Copy &copy) {
    Accesses ofPart = accessesOf(copy.call->getResult(0));
    if (!isFresh(copy.part) || ofPart.empty() ||
        llvm::any_of(ofPart, [](OpOperand *use) {
          return overwrites(*use) || isReturned(use);
        }))
      return "the slice is overwritten or returned";
    if (isWrittenIn(accessesOf(storageOf(copy.whole)), copy.call,
                    (*llvm::max_element(ofPart, isBefore))->getOwner()))
      return "its source is overwritten while the slice is still needed";
    remove(copy.call, sliceBefore(copy.call, copy, copy.part.getType()));
    return "";
  }

  /// Returns the obstacle, if there is one.
  StringRef writeInPlace(const Copy &copy) {
    Value fresh = storageOf(copy.part), window = windowOf(copy.whole);
    Accesses ofPart = accessesOf(fresh);
    if (!isFresh(fresh) || !overwrites(*fresh.use_begin()) ||
        windowOf(copy.part) != fresh || window.getDefiningOp<kernel::BoxOp>() ||
        byteSizeOf(fresh) != byteSizeOf(copy.part) ||
        llvm::any_of(ofPart, isReturned) ||
        llvm::any_of(ofPart, isWrittenRemotely))
      return "its source needs memory of its own";
    OpOperand &first = *fresh.use_begin();
    Operation *producer = first.getOwner();
    if (auto call = dyn_cast<kernel::CallOp>(producer);
        call && call.getAtLoad())
      return "its source is computed when the program is loaded";

    std::optional<Copy> out = Copy::of(producer);
    bool isRoundTrip = out && !out->writesWhole && copy.offset &&
                       windowOf(out->whole) == window &&
                       counters.areEqual(out->offset, copy.offset);
    Accesses ofWhole = accessesOf(storageOf(window));
    for (OpOperand *use : ofWhole) {
      Operation *user = use->getOwner();
      if (user->isBeforeInBlock(producer) || !user->isBeforeInBlock(copy.call))
        continue;
      bool isHarmless =
          user == producer &&
          (isRoundTrip || (!copy.offset && windowOf(use->get()) == window &&
                           isReadJustBefore(*use, first)));
      if (!isHarmless)
        return "the old value of its destination is still needed when its "
               "source is computed";
    }
    Operation *last = (*llvm::max_element(ofPart, isBefore))->getOwner();
    if (isWrittenIn(ofWhole, copy.call, last) ||
        isWrittenIn(ofPart, copy.call, last))
      return "one of its two tensors is overwritten afterwards";

    first.set(sliceBefore(producer, copy, fresh.getType()));
    fresh.getDefiningOp()->erase();
    remove(copy.call, copy.whole);
    if (isRoundTrip)
      remove(out->call, first.get());
    return "";
  }

  /// The memory that the copy reads or writes within its whole tensor. It is
  /// taken from the tensor's window, which exists before any call has run.
  static Value sliceBefore(Operation *place, const Copy &copy, Type type) {
    OpBuilder builder(place);
    Value window = windowOf(copy.whole);
    hoistBefore(window, place);
    if (!copy.offset)
      return createReshape(builder, place->getLoc(), window,
                           cast<ShapedType>(type).getShape());
    hoistBefore(copy.offset, place);
    return kernel::SliceOp::create(builder, place->getLoc(), type, window,
                                   copy.offset);
  }

  void remove(kernel::CallOp call, Value replacement) {
    kernel::FuncOp function = kernelOf(call);
    Value dest = call.getDests().front();
    call.getResult(0).replaceAllUsesWith(replacement);
    call.erase();
    kernels.erase(function);
    if (dest.use_empty() && dest.getDefiningOp<tensor::EmptyOp>())
      dest.getDefiningOp()->erase();
  }

  /// Erases a box or a view if only unused views are made of it.
  static void eraseIfUnused(Operation *op) {
    for (Operation *user : llvm::to_vector(op->getUsers()))
      if (isa<kernel::ViewOp>(user))
        eraseIfUnused(user);
    if (op->use_empty())
      op->erase();
  }

  SymbolTable kernels;
  LoopCounters counters;
};

struct ElideCopies : impl::ElideCopiesBase<ElideCopies> {
  void runOnEntry(func::FuncOp entry) override {
    CopyElider elider(entry);
    for (func::FuncOp graph : graphsOf(entry))
      elider.elideIn(graph);
    elider.reuseDonations(entry);
  }
};

} // namespace
} // namespace tpuc
