#include "compiler/fusion/RaggedSearch.h"
#include "compiler/fusion/Residency.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
#define GEN_PASS_DEF_CHOOSEBLOCKS
#include "compiler/ir/Passes.h.inc"

namespace {

/// The block sizes that the user asked for, as `[KERNEL=]AxBxC`. Without a
/// name, they are for each matrix kernel with that many dimensions.
struct Pin {
  StringRef text, kernel;
  Shape sizes;
  bool isUsed = false;

  static std::optional<Pin> parse(StringRef text) {
    size_t equals = text.rfind('=');
    Pin pin = {text, equals == StringRef::npos ? "" : text.take_front(equals)};
    for (StringRef size : llvm::split(text.substr(equals + 1), 'x'))
      if (size.getAsInteger(10, pin.sizes.emplace_back()) ||
          pin.sizes.back() < 1)
        return std::nullopt;
    return pin;
  }
};

class BlockChooser {
public:
  BlockChooser(const Target &target, BlockSearches &searches,
               MutableArrayRef<Pin> pins)
      : target(target), searches(searches) {
    for (Pin &pin : pins) {
      Pin *&slot =
          pin.kernel.empty() ? byRank[pin.sizes.size()] : byName[pin.kernel];
      if (Pin *overridden = std::exchange(slot, &pin))
        overridden->isUsed = true;
    }
  }

  LogicalResult choose(kernel::GroupOp op, const Group &group,
                       Allowance allowance) {
    if (allowance.cores < target.cores)
      op.setCores(allowance.cores);
    Pin *pin = byName.lookup(op.getLabel());
    Pin *general = byRank.lookup(group.extents.size());
    if (general &&
        llvm::any_of(group.members, std::mem_fn(&Group::Member::usesMxu))) {
      general->isUsed = true;
      pin = pin ? pin : general;
    }
    if (pin)
      return obey(*pin, op, group, allowance);

    const BlockSearch::Result &best = searches.best(group, allowance);
    if (!best.fits())
      return explainOverflow(emitError(op.getLoc(), "the smallest blocks"),
                             best);
    op.setBlockingAttr(best.blocking.toAttribute(op.getContext()));
    return success();
  }

  LogicalResult choose(kernel::RaggedProductOp op) {
    constexpr size_t rank = 3;
    Pin *pin = nullptr;
    for (Pin *candidate : {byRank.lookup(rank), byName.lookup(op.getLabel())})
      if (candidate)
        (pin = candidate)->isUsed = true;
    if (pin && pin->sizes.size() != rank)
      return emitError(op.getLoc(), "--blocks ")
             << pin->text << " needs sizes for the rows, columns and depth";
    const BlockSearch::Result &best =
        raggedSearch.best(op, pin ? pin->sizes : Shape());
    if (best.vmemBytes > best.budgetBytes)
      return explainOverflow(
          emitError(op.getLoc(), pin ? "--blocks " + pin->text + " would"
                                     : Twine("the smallest blocks")),
          best);
    if (!best.fits())
      return emitError(op.getLoc(), "a ragged product has too many groups and "
                                    "blocks to list in SMEM; raise smem.kib");
    op.setBlockingAttr(best.blocking.toAttribute(op.getContext()));
    return success();
  }

private:
  static LogicalResult explainOverflow(InFlightDiagnostic error,
                                       const BlockSearch::Result &result) {
    return error << " need " << result.vmemBytes
                 << " bytes of VMEM, but a kernel may use "
                 << result.budgetBytes
                 << "; raise vmem.mib or vmem.kernel_budget_mib";
  }

  LogicalResult obey(Pin &pin, kernel::GroupOp op, const Group &group,
                     Allowance allowance) {
    pin.isUsed = true;
    auto error = [&] {
      return emitError(op.getLoc(), "--blocks ") << pin.text;
    };
    if (pin.sizes.size() != group.extents.size())
      return error() << " needs one size for each of the kernel's extents, "
                     << ArrayRef(group.extents);
    Shape sizes = pin.sizes;
    for (auto [size, extent, kind] :
         llvm::zip(sizes, group.extents, group.kinds)) {
      size = std::min(size, extent);
      if (size < extent && kind == Group::DimKind::Whole)
        return error() << " cuts an extent of " << extent
                       << " that the kernel needs whole; see --report";
    }
    allowance.budgetBytes = target.kernelBudgetBytes();
    BlockSearch::Result result =
        searches.within(allowance).withSizes(group, sizes, allowance.splitDim);
    if (result.vmemBytes > result.budgetBytes)
      return explainOverflow(error() << " would", result);
    if (!result.fits())
      return error() << " gives blocks with too many dimensions for one "
                        "instruction, or changes the order of a reduction";
    op.setBlockingAttr(result.blocking.toAttribute(op.getContext()));
    return success();
  }

  const Target &target;
  BlockSearches &searches;
  RaggedSearch raggedSearch;
  llvm::StringMap<Pin *> byName;
  DenseMap<size_t, Pin *> byRank;
};

struct ChooseBlocks : impl::ChooseBlocksBase<ChooseBlocks> {
  using Base::Base;

  void runOnEntry(func::FuncOp entry) override {
    if (failed(chooseAll(entry)))
      signalPassFailure();
  }

  LogicalResult chooseAll(func::FuncOp entry) {
    SmallVector<Pin> parsed;
    for (const std::string &text : pins) {
      std::optional<Pin> pin = Pin::parse(text);
      if (!pin)
        return emitError(entry.getLoc(), "--blocks ")
               << text << " is not of the form [KERNEL=]512x256x128";
      parsed.push_back(*pin);
    }
    std::optional<Temporaries> program = Temporaries::of(entry);
    if (!program)
      return failure();
    const Target &target = targetOf(entry);
    BlockSearches best(target), ranked(target, rank);
    std::vector allowances(program->kernels.size(), Allowance::ofWhole(target));
    if (Schedule schedule = Schedule::of(entry);
        schedule.plansResidency && schedule.usesVmemResidency)
      allowances = planResidency(target, *program, best);

    BlockChooser chooser(target, rank > 0 ? ranked : best, parsed);
    for (auto [kernel, allowance] : llvm::zip(program->kernels, allowances))
      if (!kernel.op.getBlocking() &&
          failed(chooser.choose(kernel.op, kernel.group, allowance)))
        return failure();
    for (auto &kernel : program->kernels)
      if (kernel.op.getBlockingAttr().getLiveDim() < 0)
        explainNoSkipping(kernel.op, kernel.group);
    for (auto op : opsInGraphs<kernel::RaggedProductOp>(entry))
      if (!op.getBlocking() && failed(chooser.choose(op)))
        return failure();
    for (const Pin &pin : parsed)
      if (!pin.isUsed)
        return emitError(entry.getLoc(), "--blocks ")
               << pin.text << " fits no kernel; --report lists them";
    return success();
  }
};

} // namespace
} // namespace tpuc
