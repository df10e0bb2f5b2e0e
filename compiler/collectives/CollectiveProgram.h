#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/collectives/ChipGroups.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

/// Builds the code that starts a collective on one chip.
///
/// That code only queues commands (copy, signal and wait) for the chip's remote
/// DMA, which executes them while the cores go on computing. Commands in one
/// queue run in order, and different queues run concurrently. As the queues
/// finish, they signal the collective's first semaphore. A later kernel waits
/// for `signalCount()` signals on it.
///
/// A collective treats a tensor as one chunk for each chip of the group. There
/// are two algorithms, between which LinkCost chooses. DirectProgram.cpp sends
/// each chunk straight to the chip that needs it, and RingProgram.cpp passes
/// chunks from neighbour to neighbour.
///
/// A chip may write to another only after that one has signalled that it is
/// ready, because until then the destination may hold some other tensor.
class CollectiveProgram {
public:
  /// `tensors` are those of the starting kernel, in the order that `build`
  /// gives.
  CollectiveProgram(kernel::ExchangeAttr exchange, const Topology &topology,
                    ValueRange tensors);

  int64_t semaphoreCount() const;
  /// The number of signals on the first semaphore after which the collective is
  /// complete.
  int64_t signalCount() const;
  std::string describe() const;
  int64_t smemBytes() const;

  /// `arguments` are the addresses of the source, of a ragged all_to_all's
  /// table, of the destination and of a reduce_scatter's partial sums, as far
  /// as there are such, followed by the first semaphore. Without `asksFirst`, a
  /// direct collective skips the ready signals, so its destination must be
  /// reserved from the start of the program.
  void build(const Scalars &scalars, ValueRange arguments, bool asksFirst);

private:
  using Hops = SmallVector<Value, tpusim::maxAxes>;

  /// The source or the destination of a copy, as a sequence of chunks that are
  /// `rankStride` apart. Strides are in bytes.
  struct End {
    Value address;
    Shape strides;
    int64_t rankStride = 0;
  };
  /// A part of a chunk: a range along the dimension `cutDim`.
  struct Piece {
    Value start, extent;
  };
  /// The two partners of one message. `forward` leads to the receiver, whose
  /// rank is `rank`. `back` leads to the chip that sends the corresponding
  /// message to this one.
  struct Peer {
    Hops forward, back;
    Value rank;
  };

  /// A range of each chunk that travels along the legs in its own order. Each
  /// colour starts on a different leg, so the links of all axes are busy at
  /// once.
  struct Colour {
    SmallVector<Leg> legs;
    int64_t start = 0, end = 0;
  };
  /// One pass around one leg, which either reduces or gathers.
  struct Phase {
    Leg leg;
    bool reduces = false;
    /// During the phase, a chip holds the chunks of all ranks along the `held`
    /// legs, and only those of its own rank along the `others`.
    ArrayRef<Leg> held, others;
    bool isFirst = false, isLast = false;
    int64_t number = 0;
  };
  /// The commands that carry one piece through all phases. Each chain has its
  /// own queue, so chains run concurrently.
  struct Chain {
    Value queue, direction;
    Piece piece;
  };

  /// The sizes of a ragged all_to_all.
  struct Ragged {
    int64_t slices, sourceRows, destRows, rowElements;
    int64_t tableAddress = 0; ///< In SMEM.
  };

  // CollectiveProgram.cpp
  void chooseCut(int64_t pieces);
  Piece pieceOf(int64_t start, int64_t end, Value number, int64_t count) const;
  Value chip() const;
  Value placeOn(const Leg &leg) const;
  Hops noHops() const;
  /// The hops to the chip that lies `shift` places further around the leg.
  Value hopsAlong(const Leg &leg, Value shift) const;
  /// Narrows `end` to one piece of the chunk of `rank`, and adds a dimension
  /// for each of the `held` legs.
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

  // RaggedProgram.cpp
  void fetchTable(Value address);
  void sendSlices(Value queue, const Peer &peer, Value half) const;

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
  void buildRound(const Phase &phase, const Chain &chain, Value round,
                  bool isFirst, bool isLast) const;

  kernel::ExchangeAttr exchange;
  ChipGroups groups;
  int64_t elementBytes;
  /// The shape of a chunk. Dimensions that are contiguous in both the source
  /// and the destination are merged.
  Shape chunk;
  /// The dimension along which chunks are cut into pieces.
  size_t cutDim = 0;
  /// Pieces start at multiples of this.
  int64_t granule = 1;
  End source, dest, partial;
  std::optional<Ragged> ragged;

  /// This is 2 if direct messages are sent in halves, so that one for the
  /// opposite side of a ring can go half in each direction.
  int64_t halves = 1;
  SmallVector<Colour> colours;
  /// Each colour is cut into `batches * lanes` pieces. The lanes of a batch run
  /// concurrently, and on a ring in alternating directions. Batches follow each
  /// other, so one leg can start on a batch while another is still busy with
  /// the next.
  int64_t lanes = 1, batches = 1;

  const Scalars *s = nullptr;
  Value done;
};

} // namespace tpuc
