#include "compiler/fusion/Group.h"

#include "compiler/analysis/BlockAxes.h"
#include "compiler/analysis/Storage.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/DimKinds.h"
#include "compiler/fusion/Loops.h"
#include "compiler/fusion/ShiftedInputs.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {

Shape Group::Member::dims() const {
  Shape all;
  for (const Shape &dims : groupDims)
    llvm::append_range(all, dims);
  return all;
}

bool Group::reduces(const Member &member, int64_t dim) const {
  return llvm::is_contained(member.dims(), dim) &&
         !buffers[member.resultBuffers[0]].access.uses(dim);
}

Shape Group::accumulatedDims() const {
  Shape dims;
  for (const Member &member : members)
    for (int64_t dim : member.dims())
      if (kinds[dim] == DimKind::Accumulated && reduces(member, dim) &&
          !llvm::is_contained(dims, dim))
        dims.push_back(dim);
  return dims;
}

bool Group::canSlice(int64_t dim) const {
  return kinds[dim] == DimKind::Parallel &&
         std::ranges::max(stagesAlong(dim)) > 0 &&
         llvm::all_of(buffers, [&](const Buffer &buffer) {
           return !buffer.access.uses(dim) || buffer.access.plainAxisOf(dim);
         });
}

Shape Group::stagesAlong(int64_t dim) const {
  Shape stages;
  for (const Loop &loop : loops) {
    int64_t stage = llvm::is_contained(lastOf(loop).dims(), dim) ? 0 : -1;
    for (const Member &member : membersOf(loop))
      for (auto [producer, its] : llvm::zip(loops, stages))
        if (its >= 0 && std::ranges::find_first_of(member.operandBuffers,
                                                   producer.stores) !=
                            member.operandBuffers.end())
          stage = std::max(
              stage, its + (lastOf(producer).usesMxu() != member.usesMxu()));
    stages.push_back(stage);
  }
  return stages;
}

namespace {

/// Guesses whether `plan-memory` will keep a tensor in VMEM, before there are
/// groups to plan with. It is likely to for a small temporary, and for the
/// small state of a loop.
bool isLikelyResident(Value tensor) {
  tensor = kernel::lookIntoGroup(tensor);
  auto graph = tensor.getParentRegion()->getParentOfType<func::FuncOp>();
  if (!Schedule::of(graph).usesVmemResidency ||
      !isSmallBesideVmem(graph, byteSizeOf(tensor)))
    return false;
  Operation *producer = tensor.getDefiningOp();
  if (!producer)
    return !isEntry(graph) && isDonated(tensor);
  if (!isa<linalg::GenericOp, kernel::UpdateOp, kernel::GatherOp>(producer) ||
      producer->hasAttr(attr::atLoad) || findRunOffset(producer))
    return false;
  bool isResult = false;
  forEachUse(tensor, [&](OpOperand &use) {
    isResult |= isa<func::ReturnOp>(use.getOwner());
  });
  return !isResult || !isEntry(graph);
}

/// Each new member starts with dimensions of its own, which `align` then ties
/// to those of earlier members. A dimension that has been tied to another keeps
/// its number, with the extent 1, until `renumberDims` drops it.
class GroupBuilder {
public:
  bool add(linalg::GenericOp op) {
    Group::Member &member = group.members.emplace_back();
    member.op = op;
    Shape loopExtents(op.getStaticLoopRanges());
    auto firstDim = std::ssize(group.extents);
    llvm::append_range(group.extents, loopExtents);
    for (auto [loop, extent] : llvm::enumerate(loopExtents))
      member.groupDims.push_back(
          Shape(extent > 1 ? 1 : 0, firstDim + static_cast<int64_t>(loop)));

    size_t firstBuffer = group.buffers.size();
    auto addBuffer = [&](std::optional<Access> access, Value tensor) {
      for (Axis &axis : access.value().axes)
        for (Axis::Term &term : axis.terms)
          term.iterDim += firstDim;
      group.buffers.push_back({*access, getElementTypeOrSelf(tensor)});
      return std::ssize(group.buffers) - 1;
    };
    for (OpOperand &operand : op->getOpOperands()) {
      bool startsConstant =
          op.isDpsInit(&operand) &&
          (findSplat(operand.get()) ||
           View::of(operand.get()).base.getDefiningOp<tensor::EmptyOp>());
      member.operandBuffers.push_back(
          isUsed(op, operand) && !startsConstant
              ? addBuffer(Access::of(operand), operand.get())
              : -1);
    }
    size_t endOfInputs = group.buffers.size();
    for (OpResult result : op->getResults()) {
      kernel::UpdateOp update = updateTaking(result);
      View view = {result, StridedLayout::rowMajor(shapeOf(result))};
      if (update)
        view.layout = {update.getOffsetAttr().getInt(), view.layout.shape,
                       Shape(update.getStrides())};
      member.resultBuffers.push_back(
          addBuffer(Access::of(view, op.getIndexingMapMatchingResult(result),
                               loopExtents),
                    result));
      group.buffers.back().result = result;
      group.buffers.back().update = update;
    }

    for (size_t input = firstBuffer; input < endOfInputs; ++input)
      if (!connectToProducer(input))
        return false;
    for (size_t input = firstBuffer; input < endOfInputs; ++input)
      shareWithEarlierInput(input);
    return true;
  }

  Group finish() && {
    for (Group::Buffer &buffer : group.buffers)
      if (buffer.result)
        forEachUse(buffer.result, [&](OpOperand &use) {
          buffer.stored |= llvm::none_of(group.members, [&](Group::Member &m) {
            return m.op == use.getOwner();
          });
        });
    dropRedundantBuffers();
    for (Group::Buffer &buffer : group.buffers)
      buffer.isResident =
          buffer.isMoved() && isLikelyResident(buffer.access.base);
    while (mergeOnePair()) {
    }
    renumberDims();
    classifyDims(group);
    arrangeBlocks();
    formLoops(group);
    group.live = Liveness::of(group);
    shareShiftedInputs(group);
    return std::move(group);
  }

private:
  template <typename Visit>
  void forEachAxis(Visit visit) {
    for (Group::Buffer &buffer : group.buffers)
      for (Axis &axis : buffer.access.axes)
        visit(axis);
  }

  /// `dim` keeps the outer part, and a new dimension takes `innerExtent`.
  void split(int64_t dim, int64_t innerExtent) {
    int64_t inner = std::ssize(group.extents);
    group.extents[dim] /= innerExtent;
    group.extents.push_back(innerExtent);
    for (Group::Member &member : group.members)
      for (Shape &dims : member.groupDims)
        if (auto *found = llvm::find(dims, dim); found != dims.end())
          dims.insert(found + 1, inner);
    for (Group::Buffer &buffer : group.buffers) {
      SmallVector<Axis, 4> axes;
      for (Axis axis : buffer.access.axes) {
        if (axis.plain && axis.iterDim() == dim) {
          axes.push_back(
              {axis.stride * innerExtent, group.extents[dim], 0, {{dim, 1}}});
          axis = {axis.stride, innerExtent, 0, {{inner, 1}}};
        }
        auto *term = llvm::find_if(
            axis.terms, [&](Axis::Term t) { return t.iterDim == dim; });
        if (term != axis.terms.end()) {
          Axis::Term innerTerm = {inner, term->coefficient};
          term->coefficient *= innerExtent;
          axis.terms.push_back(innerTerm);
        }
        axes.push_back(axis);
      }
      buffer.access.axes = axes;
    }
  }

  bool canUnify(int64_t a, int64_t b) const {
    return a == b || llvm::none_of(group.members, [&](const Group::Member &m) {
             Shape dims = m.dims();
             return llvm::is_contained(dims, a) && llvm::is_contained(dims, b);
           });
  }

  void rename(int64_t from, int64_t to) {
    for (Group::Member &member : group.members)
      for (Shape &dims : member.groupDims)
        llvm::replace(dims, from, to);
    forEachAxis([&](Axis &axis) {
      for (Axis::Term &term : axis.terms)
        term.iterDim = term.iterDim == from ? to : term.iterDim;
    });
  }

  /// Makes two plain accesses of one tensor equal, axis by axis from the
  /// inside, splitting dimensions where one is a multiple of the other.
  bool align(size_t first, size_t second) {
    const Access &a = group.buffers[first].access;
    const Access &b = group.buffers[second].access;
    if (!a.isPlain() || !b.isPlain() || a.offset != b.offset)
      return false;
    for (size_t done = 0; done < std::min(a.axes.size(), b.axes.size());) {
      Axis x = a.axes[a.axes.size() - 1 - done];
      Axis y = b.axes[b.axes.size() - 1 - done];
      if (x.size < y.size)
        std::swap(x, y);
      if (x.stride != y.stride || x.size % y.size != 0 ||
          !canUnify(x.iterDim(), y.iterDim()))
        return false;
      if (x.size > y.size) {
        split(x.iterDim(), y.size);
        continue;
      }
      if (auto [kept, gone] = std::minmax({x.iterDim(), y.iterDim()});
          kept != gone) {
        rename(gone, kept);
        group.extents[gone] = 1;
      }
      ++done;
    }
    return a.axes.size() == b.axes.size();
  }

  bool connectToProducer(size_t input) {
    for (size_t other = 0; other < input; ++other)
      if (group.buffers[other].result == group.buffers[input].access.base)
        return align(other, input);
    return true;
  }

  /// Two members that read one tensor alike should load it once.
  void shareWithEarlierInput(size_t input) {
    for (size_t other = 0; other < input; ++other) {
      if (group.buffers[other].access.base != group.buffers[input].access.base)
        continue;
      GroupBuilder trial = *this;
      if (trial.align(other, input)) {
        *this = trial;
        return;
      }
    }
  }

  void dropRedundantBuffers() {
    SmallVector<Group::Buffer, 4> kept;
    Shape newIndex;
    for (const Group::Buffer &buffer : group.buffers) {
      auto *same = llvm::find_if(kept, [&](const Group::Buffer &other) {
        return other.access == buffer.access;
      });
      newIndex.push_back(same - kept.begin());
      if (same == kept.end())
        kept.push_back(buffer);
    }
    group.buffers = kept;
    for (Group::Member &member : group.members)
      for (int64_t &index :
           llvm::concat<int64_t>(member.operandBuffers, member.resultBuffers))
        index = index < 0 ? index : newIndex[index];
  }

  bool canMerge(int64_t outer, int64_t inner) {
    for (Group::Member &member : group.members) {
      Shape dims = member.dims();
      if (llvm::is_contained(dims, outer) != llvm::is_contained(dims, inner))
        return false;
      if (!llvm::is_contained(dims, outer))
        continue;
      bool isIndexed = false;
      member.op.walk([&](linalg::IndexOp index) {
        for (int64_t dim : member.groupDims[index.getDim()])
          isIndexed |= dim == outer || dim == inner;
      });
      bool reorders = group.reduces(member, outer) &&
                      reducesInOrder(member.op) &&
                      llvm::find(dims, outer) + 1 != llvm::find(dims, inner);
      if (isIndexed || reorders)
        return false;
    }
    return llvm::all_of(group.buffers, [&](const Group::Buffer &buffer) {
      const Axis *a = buffer.access.plainAxisOf(outer);
      const Axis *b = buffer.access.plainAxisOf(inner);
      if (a && b)
        return a->stride == b->stride * b->size;
      return !buffer.access.uses(outer) && !buffer.access.uses(inner);
    });
  }

  bool mergeOnePair() {
    Shape live;
    for (int64_t dim = 0; dim < std::ssize(group.extents); ++dim)
      if (group.extents[dim] > 1)
        live.push_back(dim);
    for (int64_t outer : live) {
      for (int64_t inner : live) {
        if (outer == inner || !canMerge(outer, inner))
          continue;
        group.extents[inner] *= std::exchange(group.extents[outer], 1);
        for (Group::Member &member : group.members)
          for (Shape &dims : member.groupDims)
            llvm::erase(dims, outer);
        for (Group::Buffer &buffer : group.buffers)
          llvm::erase_if(buffer.access.axes, [&](const Axis &axis) {
            return axis.plain && axis.iterDim() == outer;
          });
        forEachAxis([&](Axis &axis) {
          if (axis.plain && axis.iterDim() == inner)
            axis.size = group.extents[inner];
        });
        return true;
      }
    }
    return false;
  }

  void renumberDims() {
    Shape extents;
    for (int64_t dim = 0; dim < std::ssize(group.extents); ++dim) {
      if (group.extents[dim] == 1)
        continue;
      rename(dim, std::ssize(extents));
      extents.push_back(group.extents[dim]);
    }
    group.extents = extents;
  }

  void arrangeBlocks() {
    llvm::SmallBitVector isOnMxu(group.buffers.size());
    for (const Group::Member &member : group.members) {
      Shape factors = llvm::filter_to_vector<6>(
          member.inputBuffers(), [](int64_t buffer) { return buffer >= 0; });
      if (!member.usesMxu() || factors.size() != 2)
        continue;
      isOnMxu.set(factors[0]).set(factors[1]);
      orderAxesForMxu(group.buffers[factors[0]].access,
                      group.buffers[factors[1]].access,
                      group.buffers[member.resultBuffers[0]].access);
    }
    for (auto [index, buffer] : llvm::enumerate(group.buffers))
      if (!buffer.result && !isOnMxu[index])
        loadWithGaps(targetOf(group.members[0].op), buffer.access,
                     buffer.element);
  }

  Group group;
};

} // namespace

std::optional<Group> Group::of(ArrayRef<linalg::GenericOp> ops) {
  GroupBuilder builder;
  for (linalg::GenericOp op : ops)
    if (!builder.add(op))
      return std::nullopt;
  return std::move(builder).finish();
}

linalg::GenericOp anchorOf(ArrayRef<linalg::GenericOp> members) {
  auto weightOf = [](linalg::GenericOp op) {
    return std::tuple(op->hasAttr(attr::matrix), op.getNumReductionLoops() > 0,
                      productOf(op.getStaticLoopRanges()),
                      op.getBody()->getOperations().size());
  };
  return *std::ranges::max_element(members, {}, weightOf);
}

std::string Group::signature() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  auto list = [&](ArrayRef<int64_t> numbers) {
    llvm::interleave(numbers, out << '[', ",");
  };
  list(extents);
  for (DimKind kind : kinds)
    out << static_cast<int>(kind);
  for (const Buffer &buffer : buffers) {
    out << "|" << buffer.element.getAsOpaquePointer() << buffer.isMoved()
        << !buffer.result << buffer.isResident;
    for (const Axis &axis : buffer.access.axes) {
      list({axis.stride, axis.size, axis.start, axis.plain, axis.halo});
      for (Axis::Term term : axis.terms)
        list({term.iterDim, term.coefficient});
    }
  }
  for (const Member &member : members) {
    out << "|" << member.op->hasAttr(attr::matrix)
        << precisionPassesOf(member.op);
    list(member.dims());
    list(member.operandBuffers);
    list(member.resultBuffers);
    for (Operation &op : member.op->getRegion(0).front())
      out << op.getName();
  }
  if (live)
    out << "|" << live->signature();
  return text;
}

} // namespace tpuc
