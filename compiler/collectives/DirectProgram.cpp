/// Collectives in which each chunk goes straight to the chip that needs it.
/// This has the lowest latency, so it suits small tensors, as well as
/// all_to_all and permutations, in which no two chips want the same data.
///
/// Each chip sends one message for each distance within its group, the largest
/// distance first. In a group of four, the chip of rank 1 sends to the ranks 0,
/// 3 and 2, and then copies its own chunk. Every message has its own queue, and
/// signals completion twice: on the receiver when it has landed, and on the
/// sender when it has been sent.

#include "compiler/collectives/CollectiveProgram.h"

namespace tpuc {

using Program = CollectiveProgram;

/// Up to this many messages are unrolled, so that their hops are computed at
/// compile time.
static constexpr int64_t maxUnrolledMessages = 16;
static constexpr int64_t leastHalvedBytes = 4096;

void Program::planDirect() {
  if (productOf(chunk) * elementBytes >= leastHalvedBytes &&
      llvm::any_of(groups.legs, [](const Leg &leg) {
        return leg.isRing && leg.size % 2 == 0;
      }))
    halves = 2;
  chooseCut(halves);
}

Value Program::lookUp(ArrayRef<int64_t> table, Value index) const {
  Value found = s->index(table.front());
  for (int64_t i = 1; i < std::ssize(table); ++i)
    found = s->select(s->equals(index, i), s->index(table[i]), found);
  return found;
}

/// The hops to another chip, which take the shorter way around each ring.
Program::Hops Program::hopsTo(Value other) const {
  const Topology &topology = groups.topology;
  Hops hops;
  for (int axis = 0; axis < tpusim::maxAxes; ++axis) {
    int64_t extent = topology.extents[axis];
    auto placeOf = [&](Value number) {
      return s->rem(s->div(number, topology.strideOf(axis)), extent);
    };
    Value ahead = s->sub(placeOf(other), placeOf(chip()));
    hops.push_back(
        topology.wraps[axis]
            ? s->add(s->rem(s->add(ahead, extent + extent / 2), extent),
                     -(extent / 2))
            : ahead);
  }
  return hops;
}

Program::Peer Program::peerAlongLegs(Value distance, Value half) const {
  Peer peer = {noHops(), noHops(), s->index(0)};
  for (const Leg &leg : groups.legs) {
    Value shift = s->rem(s->div(distance, leg.rankStride), leg.size);
    peer.rank =
        s->add(peer.rank, s->mul(s->rem(s->add(placeOn(leg), shift), leg.size),
                                 leg.rankStride));
    if (leg.isRing)
      shift =
          s->select(s->less(s->index(leg.size), s->add(s->mul(shift, 2), half)),
                    s->add(shift, -leg.size), shift);
    Value &forward = peer.forward[leg.axis], &back = peer.back[leg.axis];
    forward = s->add(forward, hopsAlong(leg, shift));
    back = s->add(back, hopsAlong(leg, s->mul(shift, -1)));
  }
  return peer;
}

/// Queues one message. The receiver's ready signal arrives on the semaphore
/// that has the same number as the queue.
void Program::send(Value queue, const Peer &peer, Value ownRank,
                   const Piece &piece, bool asksFirst) {
  if (asksFirst)
    wait(queue, queue);
  copy(locate(source, peer.rank, piece), locate(dest, ownRank, piece), piece,
       {}, done, queue, peer.forward);
}

void Program::buildDirect(bool asksFirst) {
  int64_t size = groups.size, count = size * halves;
  Value ownRank = s->index(0), firstMember;
  for (const Leg &leg : groups.legs)
    ownRank = s->add(ownRank, s->mul(placeOn(leg), leg.rankStride));
  if (groups.legs.empty()) {
    Value index = lookUp(invertPermutationVector(groups.members), chip());
    ownRank = s->rem(index, size);
    firstMember = s->sub(index, ownRank);
  }
  auto peerFromTable = [&](Value distance) -> Peer {
    auto rankAt = [&](Value shift) {
      return s->rem(s->add(s->add(ownRank, size), shift), size);
    };
    auto hopsOf = [&](Value rank) {
      return hopsTo(lookUp(groups.members, s->add(firstMember, rank)));
    };
    return {hopsOf(rankAt(distance)), hopsOf(rankAt(s->mul(distance, -1))),
            rankAt(distance)};
  };
  auto message = [&](Value number) {
    // The chip's own chunk comes last.
    Value distance = s->sub(s->index(size - 1), s->div(number, halves));
    Value half = s->rem(number, halves),
          queue = s->add(done, s->add(number, 1));
    Peer peer =
        firstMember ? peerFromTable(distance) : peerAlongLegs(distance, half);
    if (asksFirst)
      signal(queue, queue, peer.back);
    if (ragged) {
      wait(queue, queue);
      sendSlices(queue, peer, half);
    } else {
      send(queue, peer, ownRank, pieceOf(0, chunk[cutDim], half, halves),
           asksFirst);
    }
    signal(done, queue, noHops());
  };
  if (firstMember || ragged || count > maxUnrolledMessages)
    return s->repeat(s->index(count), count, 1, message);
  for (int64_t number = 0; number < count; ++number)
    message(s->index(number));
}

/// If the permutation is a shift, returns the hops that take every chip to its
/// target.
static std::optional<tpusim::Coordinates> findShift(const Topology &topology,
                                                    ArrayRef<int64_t> targets) {
  if (llvm::is_contained(targets, -1))
    return std::nullopt;
  tpusim::Coordinates shift = topology.coordinatesOf(targets.front());
  for (int64_t chip = 0; chip < std::ssize(targets); ++chip) {
    tpusim::Coordinates place = topology.coordinatesOf(chip);
    for (auto [coordinate, hops] : llvm::zip(place, shift))
      coordinate += hops;
    if (topology.chipAt(place) != targets[chip])
      return std::nullopt;
  }
  for (auto [hops, extent] : llvm::zip(shift, topology.extents))
    hops -= 2 * hops > extent ? extent : 0;
  return shift;
}

void Program::buildPermutation(bool asksFirst) {
  ArrayRef<int64_t> targets = groups.members;
  Peer peer = {{}, {}, s->index(0)};
  Value sends = s->boolean(true), gets = sends, queue = s->add(done, 1);
  if (auto shift = findShift(groups.topology, targets)) {
    for (int64_t hops : *shift) {
      peer.forward.push_back(s->index(hops));
      peer.back.push_back(s->index(-hops));
    }
  } else {
    Shape senders(targets.size(), -1);
    for (auto [sender, target] : llvm::enumerate(targets))
      if (target >= 0)
        senders[target] = static_cast<int64_t>(sender);
    Value to = lookUp(targets, chip()), from = lookUp(senders, chip());
    sends = s->less(s->index(-1), to);
    gets = s->less(s->index(-1), from);
    peer.forward = hopsTo(s->max(to, 0));
    peer.back = hopsTo(s->max(from, 0));
  }
  if (asksFirst)
    s->when(gets, [&] { signal(queue, queue, peer.back); });
  s->when(s->equals(gets, 0), [&] { signal(done, queue, noHops()); });
  s->when(sends, [&] {
    send(queue, peer, peer.rank, {s->index(0), s->index(chunk[cutDim])},
         asksFirst);
  });
  signal(done, queue, noHops());
}

} // namespace tpuc
