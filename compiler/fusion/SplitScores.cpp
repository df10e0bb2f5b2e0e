/// Some models concatenate a few columns to attention's scores before the
/// softmax, and slice them off after it, as gpt-oss does with its sinks. A
/// concatenation is whole only in memory, so here it is never formed. Each op
/// on it is done to its parts:
///
///   c = concat(scores, sink)
///   m = max(c)                      m = maximum(max(scores), sink)
///   e = exp(c - m)                  e0, e1 = exp(scores - m), exp(sink - m)
///   (e / sum(e))[:, :-1]            e0 / (sum(e0) + e1)

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Scores.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
#define GEN_PASS_DEF_SPLITSCORES
#include "compiler/ir/Passes.h.inc"

namespace {

/// A range of the last dimension.
struct Columns {
  int64_t first, end;

  int64_t count() const { return end - first; }
  bool contains(Columns other) const {
    return first <= other.first && other.end <= end;
  }
};

/// The columns that an update replaces, if it does so in every row.
std::optional<Columns> columnsOf(kernel::UpdateOp update) {
  ArrayRef<int64_t> whole = shapeOf(update), part = shapeOf(update.getValue());
  if (whole.empty() || part.size() != whole.size() ||
      part.drop_back() != whole.drop_back())
    return std::nullopt;
  for (auto [size, stride, expected] :
       llvm::zip(part, update.getStrides(), computeSuffixProduct(whole)))
    if (size > 1 && stride != expected)
      return std::nullopt;
  int64_t first = update.getOffsetAttr().getInt();
  if (first + part.back() > whole.back())
    return std::nullopt;
  return Columns{first, first + part.back()};
}

/// Whether the generic reads each input at its own index, and uses no index.
bool readsInPlace(linalg::GenericOp generic) {
  return generic && generic.getNumResults() == 1 && isRegular(generic) &&
         !generic.hasIndexSemantics() &&
         llvm::all_of(generic.getDpsInputOperands(), [&](OpOperand *input) {
           return generic.getMatchingIndexingMap(input).isIdentity();
         });
}

bool isMap(linalg::GenericOp generic) {
  return readsInPlace(generic) && isElementwise(generic) &&
         generic.getIndexingMapsArray().back().isIdentity();
}

bool reducesRows(linalg::GenericOp generic) {
  return readsInPlace(generic) && Combiner::of(generic, 0) &&
         dimsOf(generic.getIndexingMapsArray().back()) ==
             allDims(generic.getNumLoops() - 1);
}

class Splitter {
public:
  Splitter(Value concatenation, Columns scores)
      : concatenation(concatenation), width(shapeOf(concatenation).back()) {
    for (Columns part :
         {scores, Columns{0, scores.first}, Columns{scores.end, width}})
      if (part.count() > 0)
        parts.push_back(part);
  }

  void run() {
    Operation *obstacle = findUsers();
    if (!anyHasOp<math::ExpOp>(maps))
      return;
    if (obstacle)
      return explain(concatenation.getDefiningOp(), "skipping",
                     "attention computes and stores all its scores, because " +
                         SourcePlace::of(obstacle->getLoc()).describe() +
                         " needs them together with the columns that are "
                         "concatenated to them");
    for (linalg::GenericOp reduction : reductions)
      splitReduction(reduction);
    for (kernel::ViewOp view : slices) {
      auto [part, layout] = *placeOf(view);
      Value source = partOf(view.getSource(), part);
      OpBuilder builder(view);
      view.replaceAllUsesWith(
          createView(builder, view.getLoc(), source, layout));
    }
  }

private:
  /// Returns an op that cannot be split, if there is one.
  Operation *findUsers() {
    Operation *obstacle = nullptr;
    SmallVector<Value> pending = {concatenation};
    while (!pending.empty()) {
      for (OpOperand &use : pending.pop_back_val().getUses()) {
        Operation *user = use.getOwner();
        auto generic = dyn_cast<linalg::GenericOp>(user);
        auto view = dyn_cast<kernel::ViewOp>(user);
        if (generic && generic.isDpsInit(&use)) {
          obstacle = user;
        } else if (isMap(generic)) {
          if (maps.insert(generic))
            pending.push_back(generic.getResult(0));
        } else if (reducesRows(generic)) {
          reductions.insert(generic);
        } else if (view && placeOf(view)) {
          slices.push_back(view);
        } else {
          obstacle = user;
        }
      }
    }
    return obstacle;
  }

  /// If a view stays within one part, that part and the view's layout in it.
  std::optional<std::pair<Columns, StridedLayout>>
  placeOf(kernel::ViewOp view) const {
    int64_t offset = view.getOffsetAttr().getInt();
    Columns used = {offset % width, offset % width + 1};
    for (auto [size, stride] : llvm::zip(shapeOf(view), view.getStrides())) {
      if (stride < 0)
        return std::nullopt;
      used.end += (size - 1) * (stride % width);
    }
    for (Columns part : parts) {
      if (!part.contains(used))
        continue;
      auto narrowed = [&](int64_t position) {
        return position / width * part.count() + position % width;
      };
      return std::pair(
          part,
          StridedLayout{narrowed(offset) - part.first, Shape(shapeOf(view)),
                        llvm::map_to_vector<6>(view.getStrides(), narrowed)});
    }
    return std::nullopt;
  }

  static Shape shapeOfPart(Value tensor, Columns part) {
    Shape shape(shapeOf(tensor));
    shape.back() = part.count();
    return shape;
  }

  Value partOf(Value tensor, Columns part) {
    if (part.count() == shapeOf(tensor).back())
      return tensor;
    std::tuple key(tensor, part.first, part.end);
    if (Value found = known.lookup(key))
      return found;
    Value made = buildPart(tensor, part);
    return known[key] = made;
  }

  /// A gradient pads its slices again, so paddings are seen through too.
  Value buildPart(Value tensor, Columns part) {
    auto shifted = [&](int64_t first) {
      return Columns{part.first - first, part.end - first};
    };
    auto misses = [&](Columns other) {
      return part.end <= other.first || other.end <= part.first;
    };
    OpBuilder builder(tensor.getContext());
    builder.setInsertionPointAfterValue(tensor);
    Location location = tensor.getLoc();
    Shape shape = shapeOfPart(tensor, part);
    if (auto update = tensor.getDefiningOp<kernel::UpdateOp>()) {
      std::optional<Columns> replaced = columnsOf(update);
      if (replaced && replaced->contains(part))
        return partOf(update.getValue(), shifted(replaced->first));
      if (replaced && misses(*replaced))
        return partOf(update.getDest(), part);
    }
    if (auto pad = tensor.getDefiningOp<tensor::PadOp>()) {
      // A view cannot be taken of a padding, so the general case pads a view.
      Value source = pad.getSource();
      int64_t first = pad.getStaticLow().back();
      Columns inside = {first, first + shapeOf(source).back()};
      TypedAttr padding;
      matchPattern(pad.getConstantPaddingValue(), m_Constant(&padding));
      if (misses(inside))
        return createSplat(builder, location, shape, padding);
      Columns kept = {std::max(part.first, first),
                      std::min(part.end, inside.end)};
      source = partOf(source, {kept.first - first, kept.end - first});
      if (shapeOf(source) == ArrayRef(shape))
        return source;
      Shape low(pad.getStaticLow()), high(pad.getStaticHigh());
      low.back() = kept.first - part.first;
      high.back() = part.end - kept.end;
      return createPad(builder, location, source, low, high, padding);
    }
    if (auto generic = tensor.getDefiningOp<linalg::GenericOp>();
        isMap(generic))
      return createMap(builder, location, shape, getElementTypeOrSelf(tensor),
                       partsOf(generic.getInputs(), part),
                       [&](OpBuilder &inner, ValueRange x) {
                         return cloneBody(inner, generic, x).front();
                       });
    StridedLayout layout = StridedLayout::rowMajor(shapeOf(tensor));
    return createView(builder, location, tensor,
                      {part.first, shape, layout.strides});
  }

  SmallVector<Value> partsOf(ValueRange tensors, Columns part) {
    return llvm::map_to_vector(
        tensors, [&](Value tensor) { return partOf(tensor, part); });
  }

  /// The scores come first, and each further part goes on from their result. A
  /// single column needs no reduction.
  void splitReduction(linalg::GenericOp reduction) {
    Value total = reduction.getOutputs()[0];
    Location location = reduction.getLoc();
    for (Columns part : parts) {
      SmallVector<Value> inputs = partsOf(reduction.getInputs(), part);
      OpBuilder builder(reduction);
      if (part.count() > 1) {
        auto copy = cast<linalg::GenericOp>(builder.clone(*reduction));
        inputs.push_back(total);
        copy->setOperands(inputs);
        total = copy.getResult(0);
        continue;
      }
      for (Value &input : inputs)
        input = createReshape(builder, location, input, shapeOf(total));
      inputs.push_back(total);
      total = createMap(builder, location, shapeOf(total),
                        getElementTypeOrSelf(total), inputs,
                        [&](OpBuilder &inner, ValueRange x) {
                          return cloneBody(inner, reduction, x).front();
                        });
    }
    reduction.getResult(0).replaceAllUsesWith(total);
  }

  Value concatenation;
  int64_t width;
  SmallVector<Columns, 3> parts;
  llvm::SetVector<linalg::GenericOp> maps, reductions;
  SmallVector<kernel::ViewOp> slices;
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> known;
};

/// The scores must be at least this many times as wide as the other parts.
constexpr int64_t leastRatio = 4;

struct SplitScores : impl::SplitScoresBase<SplitScores> {
  void runOnEntry(func::FuncOp entry) override {
    if (!Schedule::of(entry).fusesAttention)
      return;
    for (auto update : opsInGraphs<kernel::UpdateOp>(entry)) {
      std::optional<Columns> scores = columnsOf(update);
      if (!scores ||
          scores->count() <
              leastRatio * (shapeOf(update).back() - scores->count()) ||
          !Scores::productBehind(update.getValue()))
        continue;
      Value whole = update;
      while (whole.hasOneUse()) {
        auto next = dyn_cast<kernel::UpdateOp>(*whole.user_begin());
        if (!next || next.getDest() != whole)
          break;
        whole = next;
      }
      Splitter(whole, *scores).run();
    }
    for (func::FuncOp graph : graphsOf(entry))
      eraseDeadOps(graph.front());
  }
};

} // namespace
} // namespace tpuc
