/// A ragged all_to_all is a direct collective whose messages are slices of
/// rows, at offsets and with sizes that are data. The scalar unit fetches the
/// table of those into SMEM, and queues one copy for each slice. So only real
/// rows cross the links. An empty slice becomes a mere signal, which lets a
/// receiver count its messages without knowing their sizes.

#include "compiler/collectives/CollectiveProgram.h"
#include "compiler/collectives/RaggedTable.h"

namespace tpuc {

using Program = CollectiveProgram;

int64_t Program::smemBytes() const {
  return ragged ? RaggedTable::bytesOf(ragged->slices) : 0;
}

/// The table goes to the top of SMEM, as a kernel's own scalars do.
void Program::fetchTable(Value address) {
  const Target &target = targetOf(address.getParentBlock()->getParentOp());
  ragged->tableAddress = target.smemBytes() - smemBytes();
  Value semaphore = s->index(0);
  tpu::DmaOp::create(s->builder, s->location, ElementType::U8, Space::Smem,
                     s->index(ragged->tableAddress), Shape{1}, Space::Hbm,
                     address, Shape{1}, s->index(smemBytes()), semaphore, {},
                     {}, 0, nullptr);
  s->create<tpu::WaitOp>(semaphore, s->index(1));
}

/// Queues one of the `halves` of each slice that goes to the peer.
void Program::sendSlices(Value queue, const Peer &peer, Value half) const {
  int64_t count = ragged->slices / groups.size;
  Type entry = s->builder.getI32Type();
  auto asIndex = [&](Value number) {
    return s->make<arith::IndexCastOp>(s->builder.getIndexType(), number);
  };
  s->repeat(s->index(count), count, 1, [&](Value own) {
    Value slice = s->add(s->mul(peer.rank, count), own);
    auto addressOf = [&](RaggedTable::Row row) {
      return s->add(
          s->mul(s->add(slice, row * ragged->slices), RaggedTable::entryBytes),
          ragged->tableAddress);
    };
    // One of the two tensors usually has room to spare, so a run that must
    // assume the sizes shares out the rows of the smaller.
    Value size = asIndex(s->create<tpu::LoadOrAssumeOp>(
        entry, ElementType::I32, Space::Smem, addressOf(RaggedTable::Size),
        ValueRange{s->index(std::min(ragged->sourceRows, ragged->destRows)),
                   slice, s->index(ragged->slices)},
        ragged->slices > 1 ? "the sizes of the slices of ragged all-to-alls"
                           : "a ragged all-to-all sends all its rows"));
    s->create<tpu::CheckOp>(size, s->index(INT32_MAX),
                            "slice {} of ragged_all_to_all has {} rows",
                            ValueRange{slice, size});
    Value elements = s->mul(size, ragged->rowElements);
    Value first = s->div(s->mul(elements, half), halves);
    Value extent =
        s->sub(s->div(s->mul(elements, s->add(half, 1)), halves), first);
    auto at = [&](const End &end, RaggedTable::Row row, int64_t rows,
                  StringRef name) {
      Value offset = asIndex(s->create<tpu::LoadOp>(
          entry, ElementType::I32, Space::Smem, addressOf(row)));
      // The offset of an empty slice means nothing.
      offset = s->mul(offset, s->min(size, 1));
      s->create<tpu::CheckOp>(offset,
                              s->max(s->sub(s->index(rows + 1), size), 0),
                              ("slice {} of ragged_all_to_all has {} rows from "
                               "row {} on, but the " +
                               name + " has " + Twine(rows))
                                  .str(),
                              ValueRange{slice, size, offset});
      return locate(
          end, s->index(0),
          {s->add(s->mul(offset, ragged->rowElements), first), extent});
    };
    End from =
        at(source, RaggedTable::SourceOffset, ragged->sourceRows, "operand");
    End to = at(dest, RaggedTable::DestOffset, ragged->destRows, "output");
    copy(from, to, {first, extent}, {}, done, queue, peer.forward);
  });
}

} // namespace tpuc
