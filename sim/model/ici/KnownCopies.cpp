#include "sim/model/ici/KnownCopies.h"

#include "sim/exec/TransferExecutor.h"

namespace tpusim {

/// The bytes from the start of a region to its end, gaps included.
static std::vector<std::byte> readSpan(const KnownHbm &hbm,
                                       const Region &region) {
  std::vector<std::byte> values(region.end - region.start);
  hbm.read(region.start, values);
  return values;
}

static Origin packSourceOf(KnownHbm &hbm, const Transfer &transfer,
                           std::vector<std::byte> &packed) {
  Region source = transfer.footprint().reads[0];
  Origin origin = hbm.originsAt(source.start).of(source);
  // Origins are kept by the byte, so packed elements are not followed.
  if (origin == known &&
      (hbm.isWithheld(source.start) || isPacked(transfer.type)))
    return skipped;
  if (origin == known)
    packed = packSource(transfer, readSpan(hbm, source).data() +
                                      (transfer.source.address - source.start));
  return origin;
}

Origin packKnown(KnownHbm &hbm, const IciCommand &command,
                 std::vector<std::byte> &packed) {
  return command.sourceAddress != known
             ? command.sourceAddress
             : packSourceOf(hbm, command.transfer, packed);
}

void landKnown(KnownHbm &hbm, const IciCommand &command, Origin origin,
               std::span<const std::byte> packed) {
  // The scalar unit has dealt with that when it issued the command.
  if (command.destAddress != known)
    return;
  const Transfer &transfer = command.transfer;
  std::vector<std::byte> onto;
  if (command.combiner)
    origin = merge(origin, packSourceOf(hbm, command.onto, onto));
  Region dest = transfer.footprint().writes[0];
  hbm.writtenOrigins().set(dest, origin);
  if (origin != known)
    return;
  std::vector<std::byte> values = readSpan(hbm, dest);
  std::byte *first = values.data() + (transfer.dest.address - dest.start);
  if (command.combiner)
    landPacked(transfer, std::nullopt, onto.data(), first);
  landPacked(transfer, command.combiner, packed.data(), first);
  hbm.write(dest.start, values);
}

} // namespace tpusim
