#include "compiler/fold/EqualLayers.h"

#include "compiler/ir/LayerTag.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {

bool areMarkedAlike(DictionaryAttr a, DictionaryAttr b) {
  auto marksOf = [](DictionaryAttr all) {
    return llvm::make_filter_range(
        all ? all.getValue() : ArrayRef<NamedAttribute>(),
        [](NamedAttribute mark) {
          return isa_and_nonnull<tpu::TpuDialect, kernel::KernelDialect>(
                     mark.getNameDialect()) &&
                 mark.getName() != attr::name;
        });
  };
  return llvm::equal(marksOf(a), marksOf(b));
}

bool haveEqualRegions(Operation *a, Operation *b) {
  return llvm::equal(a->getRegions(), b->getRegions(),
                     [](Region &x, Region &y) {
                       return OperationEquivalence::isRegionEquivalentTo(
                           &x, &y, OperationEquivalence::IgnoreLocations);
                     });
}

namespace {

class Search {
public:
  Search(func::FuncOp entry, ArrayRef<Operation *> ops)
      : entry(entry), ops(ops) {
    for (auto [index, op] : llvm::enumerate(ops)) {
      indexOf[op] = static_cast<int64_t>(index);
      // The body of a loop or a branch becomes a function of its own, and each
      // random op gets a seed of its own.
      bool isUnique = LayerTag::of(op->getLoc()) ||
                      isa<stablehlo::WhileOp, stablehlo::IfOp,
                          stablehlo::CaseOp, stablehlo::RngOp>(op) ||
                      isa<scf::SCFDialect>(op->getDialect());
      hashes.push_back(isUnique ? llvm::hash_value(op)
                                : OperationEquivalence::computeHash(
                                      op, OperationEquivalence::ignoreHashValue,
                                      OperationEquivalence::ignoreHashValue,
                                      OperationEquivalence::IgnoreLocations));
    }
  }

  /// The most frequent distances between products that look alike, and small
  /// multiples of those, since layers of several kinds may take turns.
  Shape likelyPeriods(int64_t leastLayers) const {
    constexpr size_t mostDistances = 8, productsBack = 32;
    std::unordered_map<size_t, Shape> places;
    std::map<int64_t, int64_t> votes;
    for (auto [index, op] : llvm::enumerate(ops)) {
      if (!isa<stablehlo::DotGeneralOp, stablehlo::ConvolutionOp,
               chlo::RaggedDotOp, stablehlo::CustomCallOp,
               linalg::ContractionOpInterface>(op))
        continue;
      Shape &earlier = places[hashes[index]];
      earlier.push_back(static_cast<int64_t>(index));
      for (int64_t place :
           ArrayRef(earlier).drop_back().take_back(productsBack))
        if ((earlier.back() - place) * leastLayers <= std::ssize(ops))
          ++votes[earlier.back() - place];
    }
    auto periods =
        llvm::to_vector_of<int64_t, 6>(llvm::make_first_range(votes));
    std::ranges::stable_sort(periods, std::greater(),
                             [&](int64_t period) { return votes[period]; });
    periods.truncate(std::min(periods.size(), 2 * mostDistances));
    llvm::sort(periods);
    return periods;
  }

  EqualLayers longestWith(int64_t period) const {
    EqualLayers best;
    for (int64_t first = 0, index = 0; index + period < std::ssize(ops);
         ++index) {
      if (!repeats(index, period))
        first = index + 1;
      else if (index + 1 + period - first > best.end - best.first)
        best = {first, index + 1 + period, period};
    }
    return best;
  }

private:
  bool repeats(int64_t index, int64_t period) const {
    Operation *a = ops[index], *b = ops[index + period];
    return hashes[index] == hashes[index + period] &&
           a->getName() == b->getName() &&
           a->getResultTypes() == b->getResultTypes() &&
           a->getRawDictionaryAttrs() == b->getRawDictionaryAttrs() &&
           a->getName().compareOpProperties(a->getPropertiesStorage(),
                                            b->getPropertiesStorage()) &&
           llvm::equal(
               a->getOperands(), b->getOperands(),
               [&](Value x, Value y) { return correspond(x, y, period); }) &&
           haveEqualRegions(a, b);
  }

  bool correspond(Value a, Value b, int64_t period) const {
    if (a == b || a.getType() != b.getType())
      return a == b;
    auto x = dyn_cast<OpResult>(a), y = dyn_cast<OpResult>(b);
    if (x || y)
      return x && y && x.getResultNumber() == y.getResultNumber() &&
             indexOf.at(y.getOwner()) - indexOf.at(x.getOwner()) == period;
    auto marksOf = [function = entry](Value argument) mutable {
      return function.getArgAttrDict(
          cast<BlockArgument>(argument).getArgNumber());
    };
    return areMarkedAlike(marksOf(a), marksOf(b));
  }

  func::FuncOp entry;
  ArrayRef<Operation *> ops;
  DenseMap<Operation *, int64_t> indexOf;
  std::vector<size_t> hashes;
};

} // namespace

std::optional<EqualLayers> EqualLayers::find(func::FuncOp entry,
                                             ArrayRef<Operation *> ops,
                                             int64_t leastLayers) {
  Search search(entry, ops);
  std::optional<EqualLayers> best;
  for (int64_t period : search.likelyPeriods(leastLayers)) {
    // A multiple of the best period so far only finds the same range again.
    if (best && period % best->period == 0 &&
        2 * (best->end - best->first) > std::ssize(ops))
      continue;
    EqualLayers found = search.longestWith(period);
    if (int64_t length = found.end - found.first;
        length >= leastLayers * period &&
        (!best || length > best->end - best->first + period))
      best = found;
  }
  return best;
}

} // namespace tpuc
