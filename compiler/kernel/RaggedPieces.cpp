#include "compiler/kernel/RaggedPieces.h"

#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
namespace {

using kernel::Role;
using Field = RaggedProduct::PieceField;

/// Builds the body of the kernel that fills the table. Each method that adds
/// pieces takes their number so far, and returns the new number.
class PieceCutter {
public:
  PieceCutter(const Scalars &s, const RaggedProduct &product, int64_t most,
              int64_t granule, Value sizes, Value table)
      : s(s), product(product), most(most), granule(granule),
        length(product.extents[product.raggedDim] / product.spans),
        sizes(sizes), table(table) {}

  Value run() {
    Value count = carry(s.index(product.spans), s.index(0),
                        [&](Value span, ValueRange state) {
                          return Values{cutSpan(span, state[0])};
                        })[0];
    for (Value beyond : {s.index(-1), count})
      store(beyond, Field::GroupNumber, s.index(-1));
    return count;
  }

private:
  using Values = SmallVector<Value>;

  /// Builds a loop of `trips` that carries `state`.
  Values carry(Value trips, ValueRange state,
               function_ref<Values(Value, ValueRange)> body) const {
    if (getConstantIntValue(trips) == 1)
      return body(s.index(0), state);
    return s
        .create<scf::ForOp>(
            s.index(0), trips, s.index(1), state,
            [&](OpBuilder &, Location, Value trip, ValueRange now) {
              s.create<scf::YieldOp>(body(trip, now));
            })
        .getResults();
  }

  Value choose(Value condition, function_ref<Value()> ifTrue,
               function_ref<Value()> ifFalse) const {
    return s
        .create<scf::IfOp>(
            condition,
            [&](OpBuilder &, Location) { s.create<scf::YieldOp>(ifTrue()); },
            [&](OpBuilder &, Location) { s.create<scf::YieldOp>(ifFalse()); })
        .getResult(0);
  }

  Value cutSpan(Value span, Value count) const {
    Value end = s.mul(s.add(span, 1), length);
    bool hasRaggedRows = product.raggedDim == RaggedProduct::rowDim;
    auto cutUnlessEmpty = [&](Value start, Value size, Value group, Value had) {
      return choose(
          s.equals(size, 0), [&] { return had; },
          [&] { return cut(start, size, group, had); });
    };
    Values last = carry(
        s.index(product.groups), {s.mul(span, length), count},
        [&](Value group, ValueRange state) {
          Value start = state[0];
          Value size = s.min(loadSize(span, group), s.sub(end, start));
          Value number = s.add(s.mul(span, product.groups), group);
          return Values{s.add(start, size),
                        hasRaggedRows
                            ? cutUnlessEmpty(start, size, number, state[1])
                            : cut(start, size, number, state[1])};
        });
    if (!hasRaggedRows)
      return last[1];
    return cutUnlessEmpty(last[0], s.sub(end, last[0]), s.index(-1), last[1]);
  }

  Value loadSize(Value span, Value group) const {
    Value size = s.make<arith::IndexCastOp>(
        s.builder.getIndexType(),
        s.create<kernel::LoadOrAssumeOp>(
            getElementTypeOrSelf(sizes), sizes, ValueRange{span, group},
            s.index(length), group, s.index(product.groups),
            "the sizes of the groups of ragged products"));
    s.create<tpu::CheckOp>(size, s.index(INT64_MAX),
                           "group {} has the negative size {}",
                           ValueRange{group, size});
    return size;
  }

  /// Cuts a group into as few pieces as possible, of nearly equal lengths. A
  /// very short piece would leave the MXUs waiting for their weights.
  Value cut(Value start, Value size, Value group, Value count) const {
    if (product.hasFixedBlocks)
      return cutAtBlocks(start, size, group, count);
    auto cutSeveral = [&] {
      Value pieces = s.div(s.add(size, most - 1), most);
      Value even =
          s.make<arith::DivUIOp>(s.add(size, s.add(pieces, -1)), pieces);
      Value step =
          s.min(s.mul(s.div(s.add(even, granule - 1), granule), granule), most);
      return carry(pieces, count, [&](Value piece, ValueRange state) {
        Value offset = s.mul(piece, step);
        return Values{append(s.add(start, offset),
                             s.min(s.sub(size, offset), step), group,
                             state[0])};
      })[0];
    };
    return choose(s.less(s.index(most), size), cutSeveral,
                  [&] { return append(start, size, group, count); });
  }

  /// Cuts a group wherever a block of the whole tensor ends.
  Value cutAtBlocks(Value start, Value size, Value group, Value count) const {
    Value first = s.div(start, most), end = s.add(start, size);
    Value pieces = s.sub(s.div(s.add(end, most - 1), most), first);
    return carry(pieces, count, [&](Value piece, ValueRange state) {
      Value block = s.mul(s.add(first, piece), most);
      Value from = s.max(block, start);
      return Values{append(from, s.sub(s.min(s.add(block, most), end), from),
                           group, state[0])};
    })[0];
  }

  Value append(Value start, Value size, Value group, Value count) const {
    store(count, Field::Start, start);
    store(count, Field::Length, size);
    store(count, Field::GroupNumber, group);
    return s.add(count, 1);
  }

  void store(Value piece, Field field, Value value) const {
    s.create<memref::StoreOp>(
        s.make<arith::IndexCastOp>(s.builder.getI32Type(), value), table,
        ValueRange{s.add(piece, 1), s.index(field)});
  }

  const Scalars &s;
  const RaggedProduct &product;
  /// The longest piece, what most lengths are multiples of, and the length of a
  /// span.
  int64_t most, granule, length;
  Value sizes, table;
};

} // namespace

kernel::BlockAttr wholeBlockOf(MLIRContext *context, Role role,
                               ArrayRef<int64_t> shape) {
  return kernel::BlockAttr::get(
      context, role, /*buffers=*/1, /*offset=*/0,
      DenseI64ArrayAttr::get(context, shape),
      DenseI64ArrayAttr::get(context, StridedLayout::rowMajor(shape).strides),
      /*padding=*/nullptr, /*alias=*/-1);
}

Value loadPieceField(const Scalars &s, Value table, Value piece, Field field) {
  return s.make<arith::IndexCastOp>(
      s.builder.getIndexType(),
      s.create<memref::LoadOp>(table,
                               ValueRange{s.add(piece, 1), s.index(field)}));
}

kernel::CallOp cutIntoPieces(OpBuilder &builder, kernel::RaggedProductOp op,
                             const RaggedProduct &product,
                             const Blocking &blocking, StringRef name) {
  Location location = op.getLoc();
  Type entry = builder.getI32Type();
  SmallVector<Value> tensors = {
      op.getSizes(), createEmpty(builder, location, {}, entry),
      createEmpty(builder, location,
                  {product.mostPieces(blocking) + 2, Field::FieldCount},
                  entry)};
  SmallVector<Attribute> blocks;
  SmallVector<Type> types;
  size_t positionCount = 0;
  for (Value tensor : tensors) {
    blocks.push_back(wholeBlockOf(builder.getContext(),
                                  blocks.empty() ? Role::Input : Role::Output,
                                  shapeOf(tensor)));
    types.push_back(denseBlockType(Space::Smem, shapeOf(tensor),
                                   getElementTypeOrSelf(tensor)));
    positionCount += shapeOf(tensor).size();
  }

  OpBuilder inner(builder.getBlock()->getParentOp());
  Scalars s(inner, location);
  auto function = kernel::FuncOp::create(
      inner, location, name, ArrayRef<int64_t>(), builder.getArrayAttr(blocks),
      /*exchange=*/nullptr);
  inner.createBlock(&function.getPositions());
  s.create<kernel::YieldOp>(SmallVector<Value>(positionCount, s.index(0)));
  Block *body =
      inner.createBlock(&function.getBody(), {}, types,
                        SmallVector<Location>(types.size(), location));
  Value count = PieceCutter(s, product, blocking.sizes[product.raggedDim],
                            product.granuleOf(targetOf(op)),
                            body->getArgument(0), body->getArgument(2))
                    .run();
  s.create<memref::StoreOp>(s.make<arith::IndexCastOp>(entry, count),
                            body->getArgument(1), ValueRange());
  s.create<kernel::YieldOp>(ValueRange());
  eraseDeadOpsIn(function.getBody());

  ValueRange dests = ArrayRef(tensors).drop_front();
  auto call = kernel::CallOp::create(builder, location, dests.getTypes(), name,
                                     op.getSizes(), dests, /*work=*/nullptr);
  call.setLabel((op.getLabel() + "/pieces").str());
  return call;
}

} // namespace tpuc
