#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/collectives/ChipGroups.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

/// The commands that a chip queues for a collective. They need the cores no
/// further, and signal the collective's first semaphore as they finish.
///
/// Before a chip writes to another, that one signals that it is ready.
class CollectiveProgram {
public:
  CollectiveProgram(kernel::ExchangeAttr exchange, const Topology &topology,
                    ArrayRef<int64_t> sourceShape);

  int64_t semaphoreCount() const;
  /// The signals that mean that all is done.
  int64_t signalCount() const;
  std::string describe() const;

  /// `arguments` are the addresses of source, destination and, for a
  /// reduce_scatter, its partial sums; then the first semaphore.
  void build(const Scalars &scalars, ValueRange arguments, bool asksFirst);

private:
  using Hops = SmallVector<Value, tpusim::maxAxes>;

  /// The chunks of a tensor. Strides are in bytes.
  struct End {
    Value address;
    Shape strides;
    int64_t rankStride = 0;
  };
  /// A range of a chunk's `cutDim`.
  struct Piece {
    Value start, extent;
  };
  /// Where a message goes, and who sends one like it here.
  struct Peer {
    Hops forward, back;
    Value rank;
  };

  /// A share of each chunk, which takes the legs in an order of its own, so
  /// that all axes work at once.
  struct Colour {
    SmallVector<Leg> legs;
    int64_t start = 0, end = 0;
  };
  /// One trip around a leg.
  struct Phase {
    Leg leg;
    bool reduces = false;
    /// Along these a chip has all chunks, and along the others only its own.
    ArrayRef<Leg> held, others;
    bool isFirst = false, isLast = false;
    int64_t number = 0;
  };
  /// The commands of one piece, which have a queue to themselves.
  struct Chain {
    Value queue, direction;
    Piece piece;
  };

  // CollectiveProgram.cpp
  void chooseCut(int64_t pieces);
  Piece pieceOf(int64_t start, int64_t end, Value number, int64_t count) const;
  Value chip() const;
  Value placeOn(const Leg &leg) const;
  Hops noHops() const;
  /// To the chip that is `shift` further around the leg.
  Value hopsAlong(const Leg &leg, Value shift) const;
  /// Of the piece of the chunk of `rank`.
  End locate(End end, Value rank, const Piece &piece,
             ArrayRef<Leg> held = {}) const;
  void copy(const End &from, const End &to, const Piece &piece,
            ArrayRef<Leg> held, Value semaphore, Value queue, const Hops &hops,
            const End *onto = nullptr) const;
  void signal(Value semaphore, Value queue, const Hops &hops) const;
  void wait(Value semaphore, Value queue) const;

  // DirectProgram.cpp
  void planDirect();
  void buildDirect(bool asksFirst);
  void buildPermutation(bool asksFirst);
  void send(Value queue, const Peer &peer, Value ownRank, const Piece &piece,
            bool asksFirst);
  Peer peerAlongLegs(Value distance, Value half) const;
  Value lookUp(ArrayRef<int64_t> table, Value index) const;
  Hops hopsTo(Value other) const;

  // RingProgram.cpp
  void planRings();
  void buildRings();
  int64_t chainCount() const;
  int64_t semaphoresPerChain() const;
  SmallVector<Phase> phasesOf(const Colour &colour) const;
  void forEachChain(Value batch, size_t colour,
                    function_ref<void(const Chain &)> body) const;
  Hops neighbour(const Leg &leg, const Chain &chain, int64_t sign) const;
  void buildPhase(Value batch, size_t colour, const Phase &phase) const;
  void buildStep(const Phase &phase, const Chain &chain, Value step,
                 bool isFirst, bool isLast) const;

  kernel::ExchangeAttr exchange;
  ChipGroups groups;
  int64_t elementBytes;
  /// With the dimensions merged that are one run at both ends.
  Shape chunk;
  size_t cutDim = 0;
  /// Pieces start at multiples of this.
  int64_t granule = 1;
  End source, dest, partial;

  /// A message to the far side of a ring goes half each way.
  int64_t halves = 1;
  SmallVector<Colour> colours;
  /// A batch's lanes run side by side, in both directions. Batches follow each
  /// other, so that a short leg need not wait for all of a long one.
  int64_t lanes = 1, batches = 1;

  const Scalars *s = nullptr;
  Value done;
};

} // namespace tpuc
