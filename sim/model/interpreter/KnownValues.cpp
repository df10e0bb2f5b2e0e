#include "sim/model/interpreter/KnownValues.h"

#include "sim/exec/ScalarExecutor.h"
#include "sim/exec/TransferExecutor.h"
#include "sim/support/Errors.h"

#include <cmath>

namespace tpusim {

KnownValues::KnownValues(const Launch &launch, const Target &target,
                         const OnChipMemory &memory, const Registers &registers)
    : launch(launch), target(target), memory(memory), registers(registers),
      hbm(*launch.knownHbm), vmem(hbm.unwrittenOrigin()),
      tiles(target.mxu.count), elementsLeft(launch.elementsPerKernel) {}

OriginMap &KnownValues::originsAt(Space space, int64_t address) {
  if (space == Space::Hbm)
    return hbm.originsAt(address);
  if (space == Space::Cmem)
    return memory.cmem.origins;
  return space == Space::Vmem ? vmem : smem;
}

Origin KnownValues::originOf(const Region &region) {
  return originsAt(region.space, region.start).of(region);
}

void KnownValues::read(Space space, int64_t address,
                       std::span<std::byte> values) const {
  if (space == Space::Hbm)
    hbm.read(address, values);
  else
    std::copy_n(memory.at(space, address), values.size(), values.data());
}

void KnownValues::write(Space space, int64_t address,
                        std::span<const std::byte> values) {
  if (space == Space::Hbm)
    hbm.write(address, values);
  else
    std::ranges::copy(values, memory.at(space, address));
}

Origin KnownValues::spend(Origin origin, int64_t elements) {
  if (origin != known)
    return origin;
  if (elements > elementsLeft)
    return skipped;
  elementsLeft -= elements;
  return known;
}

/// Cuts `total` into `parts`, and returns the one numbered `part`. The first is
/// `skew` times the mean, and the others share the rest evenly.
static int64_t shareOf(int64_t total, int64_t part, int64_t parts,
                       double skew) {
  auto whole = static_cast<double>(total);
  auto first = static_cast<int64_t>(
      std::min(whole, std::ceil(skew * whole / static_cast<double>(parts))));
  if (part == 0)
    return first;
  auto endOf = [&](__int128 number) {
    return static_cast<int64_t>(number * (total - first) / (parts - 1));
  };
  return endOf(part) - endOf(part - 1);
}

static Origin originOfWrite(ElementType type, Origin origin) {
  return isPacked(type) && origin == known ? skipped : origin;
}

ScalarValue KnownValues::load(const Instruction &instruction,
                              std::string_view note) {
  Space space = spaceOf(instruction, field::ScalarLoad::Address);
  ScalarValue address =
      registers.readAddress(instruction, field::ScalarLoad::Address);
  int64_t bytes = byteSizeOf(instruction.type());
  int64_t byte = byteAddressOf(instruction.type(), address.bits);
  Origin origin = address.origin != known
                      ? address.origin
                      : originOf(Region::of(space, byte, bytes, {}, {}));
  if (origin == known) {
    std::array<std::byte, 8> element{};
    read(space, byte, std::span(element).first(bytes));
    return {loadScalarAt(instruction.type(), element.data(), address.bits)};
  }

  std::span<const Operand> share = instruction.field(assumptionField);
  if (share.empty() || !launch.assumptions || !isLacking(origin))
    return {0, origin};
  int64_t total = registers.readKnown(share[0]);
  int64_t part = registers.readKnown(share[1]);
  int64_t parts = registers.readKnown(share[2]);
  if (total < 0 || total > (1LL << 52) || part < 0 || part >= parts)
    throw fault("there is no part {} among {} parts of {}", part, parts, total);
  double skew = launch.assumptions->skew;
  std::string statement(note.empty() ? "the values that steer the program"
                                     : note);
  if (parts > 1 && skew > static_cast<double>(parts))
    statement += fmt::format(
        " have a skew of {0}, the most that {0} parts can have", parts);
  else if (parts > 1)
    statement +=
        skew == 1 ? " are even" : fmt::format(" have a skew of {:g}", skew);
  launch.assumptions->made.insert(statement);
  return {shareOf(total, part, parts, skew)};
}

void KnownValues::store(ElementType type, Space space, ScalarValue address,
                        ScalarValue value) {
  if (space != Space::Smem && !hbm.followsTensors)
    return;
  if (address.origin != known)
    return (space == Space::Hbm ? hbm.writtenOrigins() : vmem)
        .forgetKnown(address.origin);
  int64_t bytes = byteSizeOf(type);
  address.bits = byteAddressOf(type, address.bits);
  value.origin = originOfWrite(type, value.origin);
  originsAt(space, address.bits)
      .set(Region::of(space, address.bits, bytes, {}, {}), value.origin);
  if (value.origin != known)
    return;
  std::array<std::byte, 8> element{};
  storeScalar(type, element.data(), value.bits);
  write(space, address.bits, std::span(element).first(bytes));
}

void KnownValues::transfer(const Instruction &instruction,
                           const Transfer &transfer,
                           const Footprint &footprint) {
  bool feedsScalars = transfer.dest.space == Space::Smem;
  if (!feedsScalars && !hbm.followsTensors)
    return;
  if (Origin address =
          registers.readAddress(instruction, field::Dma::Dest).origin;
      address != known)
    return hbm.writtenOrigins().forgetKnown(address);

  // This is the origin of all that is written, unless it stays `known`.
  Origin origin = registers.readAddress(instruction, field::Dma::Source).origin;
  if (transfer.isIndexed())
    origin = merge(origin, originOf(footprint.reads[1]));
  if (transfer.opcode != Opcode::DmaScatter) {
    int fill = transfer.isIndexed() ? int{field::DmaIndexed::Fill}
                                    : int{field::DmaCopy::Fill};
    origin = merge(origin, registers.read(instruction.operand(fill)).origin);
  }
  const Region &source = footprint.reads[0], &dest = footprint.writes[0];
  origin = merge(origin, originsAt(source.space, source.start)
                             .findUniform(source.start, source.end)
                             .value_or(known));
  if (!feedsScalars && source.space == Space::Hbm &&
      hbm.isWithheld(source.start))
    origin = merge(origin, skipped);
  origin = originOfWrite(transfer.type, origin);
  if (!feedsScalars)
    origin = spend(origin, transfer.shape.product());
  if (origin == known)
    return copyKnownRuns(transfer, footprint);

  origin = merge(origin, originOf(source));
  if (transfer.opcode == Opcode::DmaScatter)
    origin = merge(origin, originOf(dest));
  originsAt(dest.space, dest.start).set(dest, origin);
}

/// Each byte keeps its own origin, so a table may be only partly known.
void KnownValues::copyKnownRuns(const Transfer &transfer,
                                const Footprint &footprint) {
  Space from = transfer.source.space, to = transfer.dest.space;
  const OriginMap &sources = originsAt(from, footprint.reads[0].start);
  OriginMap &dests = originsAt(to, footprint.writes[0].start);
  std::vector<std::byte> values;
  auto copyRun = [&](int64_t dest, int64_t source, int64_t bytes) {
    for (auto [start, end, origin] : sources.rangesIn(source, source + bytes)) {
      dests.set({dest + start - source, dest + end - source, origin});
      if (origin != known)
        continue;
      values.resize(end - start);
      read(from, start, values);
      write(to, dest + start - source, values);
    }
  };
  auto padRun = [&](int64_t dest, int64_t bytes) {
    dests.set({dest, dest + bytes, known});
    values.resize(bytes);
    fillRun(transfer, values.data(), bytes);
    write(to, dest, values);
  };
  const std::byte *indices =
      transfer.isIndexed()
          ? memory.at(transfer.index.space, transfer.index.address)
          : nullptr;
  forEachPiece(transfer, indices, [&](const TransferPiece &piece) {
    const CopyRuns &runs = piece.runs;
    forEachIndex(runs.counts, [&](const Dims &index) {
      int64_t dest = piece.dest + index.dot(runs.destStrides);
      if (piece.source)
        copyRun(dest, *piece.source + index.dot(runs.sourceStrides),
                runs.runBytes);
      else
        padRun(dest, runs.runBytes);
    });
  });
}

void KnownValues::sendToUnknownAddress(Origin destAddress, Origin sourceAddress,
                                       const Footprint &footprint) {
  if (!hbm.followsTensors)
    return;
  const Region &source = footprint.reads[0];
  // The values would get lost, unless the chips are told apart.
  if (destAddress == otherChips && sourceAddress == known &&
      originOf(source) == known)
    registers.refuseUnknown(otherChips);
  if (destAddress != otherChips || !launch.isSampled)
    return hbm.writtenOrigins().forgetKnown(destAddress);
  // The gaps are of the same tensor, and marking each run would be slow.
  const Region &dest = footprint.writes[0];
  hbm.writtenOrigins().set(
      Region::of(Space::Hbm, dest.start, dest.end - dest.start, {}, {}),
      merge(otherChips, originOf(source)));
}

bool KnownValues::follow(int64_t mxu, const WeightLoad &load) {
  if (!hbm.followsTensors)
    return false;
  tiles[mxu] =
      spend(vmem.of(load.footprint().reads[0]), load.depth * load.columns);
  return tiles[mxu] == known;
}

bool KnownValues::follow(int64_t mxu, const Matmul &matmul) {
  if (!hbm.followsTensors)
    return false;
  Footprint footprint = matmul.footprint();
  Origin origin = merge(tiles[mxu], vmem.of(footprint.reads[0]));
  if (matmul.accumulate)
    origin = merge(origin, vmem.of(footprint.writes[0]));
  origin = spend(origin, matmul.rows.product() * matmul.weights.columns);
  vmem.set(footprint.writes[0], origin);
  return origin == known;
}

static Region regionOf(const VectorLoop &loop, const VectorOp &op) {
  return Region::ofElements(Space::Vmem, op.address, op.alu.type, 1, loop.shape,
                            op.strides);
}

std::vector<Origin> KnownValues::traceLoop(const VectorLoop &loop,
                                           std::span<const Instruction> body) {
  std::vector<Origin> origins, ofRegisters(target.vector.registers);
  for (size_t i = 0; i < loop.body.size(); ++i) {
    const VectorOp &op = loop.body[i];
    Origin origin = known;
    if (op.opcode == Opcode::VectorLoad || op.opcode == Opcode::VectorReduce)
      origin = vmem.of(regionOf(loop, op));
    const std::vector<Field> &fields = body[i].info().fields;
    for (int field = 0; field < std::ssize(fields); ++field) {
      if (fields[field].kind != FieldKind::Lanes)
        continue;
      const Operand &source = body[i].operand(field);
      origin = merge(origin, source.kind == Operand::Vector
                                 ? ofRegisters[source.value]
                                 : registers.read(source).origin);
    }
    if (fields[0].kind == FieldKind::VectorDest)
      ofRegisters[op.dest] = origin;
    else if (op.opcode != Opcode::VectorCheck)
      origin = originOfWrite(op.alu.type, origin);
    origins.push_back(origin);
  }
  return origins;
}

bool KnownValues::follow(VectorLoop &loop, std::span<const Instruction> body) {
  if (!hbm.followsTensors)
    return false;
  std::vector<size_t> stores;
  for (size_t i = 0; i < loop.body.size(); ++i)
    if (loop.body[i].accessesMemory() &&
        loop.body[i].opcode != Opcode::VectorLoad)
      stores.push_back(i);

  // A loop may read what it has stored for an earlier element. So each unknown
  // store may make more stores unknown, until the remaining ones stay known.
  for (size_t before = SIZE_MAX; !stores.empty() && stores.size() < before;) {
    before = stores.size();
    std::vector<Origin> origins = traceLoop(loop, body);
    std::erase_if(stores, [&](size_t store) {
      if (origins[store] != known)
        vmem.set(regionOf(loop, loop.body[store]), origins[store]);
      return origins[store] != known;
    });
  }
  if (stores.empty())
    return false;
  Origin origin = spend(known, loop.shape.product());
  for (size_t store : stores)
    vmem.set(regionOf(loop, loop.body[store]), origin);
  std::erase_if(loop.body, [](const VectorOp &op) {
    return op.opcode == Opcode::VectorCheck;
  });
  return origin == known;
}

} // namespace tpusim
