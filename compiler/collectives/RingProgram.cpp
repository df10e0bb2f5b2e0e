/// Collectives in which chunks are passed from neighbour to neighbour. This
/// moves the fewest bytes over each link, so it suits large tensors.
///
/// On a leg of n chips, a phase takes n - 1 rounds. In each round, every chip
/// sends one chunk to the next chip, and then waits for one from the previous
/// chip. In a reducing phase, the receiver adds the chunk to its own as it
/// lands. With three chips, where chip a starts with the chunks a0, a1 and a2:
///
///              a sends to b    b sends to c    c sends to a
///   round 0    a2              b0              c1
///   round 1    c1 + a1         a2 + b2         b0 + c0
///
/// Now a has the sum of chunk 0, b that of chunk 1, and c that of chunk 2,
/// which is a reduce_scatter. A gathering phase passes each chip's chunk around
/// in the same way, without adding. An all_reduce is the one followed by the
/// other.
///
/// A group with several legs runs a phase along each leg in turn. To keep all
/// links busy, the chunks are cut into colours, which take the legs in
/// different orders, and those into lanes, which circle in opposite directions.
///
/// On a leg without a wraparound link, the last chip sends to the first over
/// the links that lead back, so both directions are in use there too.

#include "compiler/collectives/CollectiveProgram.h"

namespace tpuc {

using kernel::Pattern;
using Program = CollectiveProgram;

/// For a smaller piece, queueing the commands costs more than it gains.
static constexpr int64_t leastPieceBytes = 8 << 10;
static constexpr int64_t maxBatches = 8;
static constexpr int64_t shareCount = 120;

/// Divides a chunk among the colours, in `shareCount` equal shares. Colour i
/// starts on leg i. Each share goes to the colour where it adds least to the
/// load of the busiest leg.
static Shape dealShares(ArrayRef<Leg> legs) {
  size_t count = legs.size();
  Shape shares(count);
  auto strainOf = [&] {
    SmallVector<double> loads(count);
    for (size_t first = 0; first < count; ++first) {
      int64_t held = shares[first];
      for (size_t i = first; i < first + count; ++i) {
        const Leg &leg = legs[i % count];
        loads[i % count] +=
            static_cast<double>(held * (leg.size - 1)) / leg.capacity();
        held *= leg.size;
      }
    }
    // A high power approximates the maximum, but unlike the maximum it still
    // tells two choices apart when the busiest leg is the same in both.
    double strain = 0;
    for (double load : loads)
      strain += std::pow(load, 32);
    return strain;
  };
  for (int64_t dealt = 0; dealt < shareCount; ++dealt) {
    std::pair<double, size_t> best = {INFINITY, 0};
    for (size_t first = 0; first < count; ++first) {
      ++shares[first];
      best = std::min(best, {strainOf(), first});
      --shares[first];
    }
    ++shares[best.second];
  }
  return shares;
}

void Program::planRings() {
  SmallVector<Leg> legs = groups.legs;
  int64_t affordable = productOf(chunk) * elementBytes / leastPieceBytes;
  lanes = llvm::any_of(legs, std::mem_fn(&Leg::isRing)) ? 2 : 1;
  // Use twice the lanes if the pieces stay large enough. One piece can then use
  // the link while the other waits out a hop's latency.
  if (affordable >= lanes * std::ssize(legs))
    lanes *= 2;
  if (!llvm::all_equal(llvm::map_range(legs, [](const Leg &leg) {
        return std::pair(leg.size, leg.capacity());
      })))
    batches = std::clamp<int64_t>(affordable / lanes, 1, maxBatches);
  chooseCut(lanes * batches * std::ssize(legs));

  int64_t dealt = 0, start = 0, extent = chunk[cutDim];
  for (int64_t share : dealShares(legs)) {
    dealt += share;
    int64_t end =
        std::min(roundUp(ceilDiv(extent * dealt, shareCount), granule), extent);
    if (end > start)
      colours.push_back({legs, std::exchange(start, end), end});
    std::ranges::rotate(legs, legs.begin() + 1);
  }
}

int64_t Program::chainCount() const {
  return batches * std::ssize(colours) * lanes;
}

/// A chain's semaphores are numbered from its queue's number on. The first is
/// for copying the chip's own chunk. Then each phase has one for the ready
/// signal and one for arrivals.
int64_t Program::semaphoresPerChain() const {
  return 1 + 2 * std::ssize(phasesOf(colours.front()));
}

SmallVector<Program::Phase> Program::phasesOf(const Colour &colour) const {
  ArrayRef<Leg> legs = colour.legs;
  SmallVector<Phase> phases;
  auto add = [&](size_t i, bool reduces) {
    phases.push_back({legs[i], reduces, legs.take_front(i),
                      legs.drop_front(i + 1), phases.empty(), false,
                      std::ssize(phases)});
  };
  if (exchange.getPattern() != Pattern::AllGather)
    for (size_t i : llvm::reverse(llvm::seq(legs.size())))
      add(i, true);
  if (exchange.getPattern() != Pattern::ReduceScatter)
    for (size_t i : llvm::seq(legs.size()))
      add(i, false);
  phases.back().isLast = true;
  return phases;
}

void Program::forEachChain(Value batch, size_t colour,
                           function_ref<void(const Chain &)> body) const {
  s->repeat(s->index(lanes), lanes, 1, [&](Value lane) {
    Value piece = s->add(s->mul(batch, lanes), lane);
    Value number =
        s->add(piece, static_cast<int64_t>(colour) * batches * lanes);
    Value isOdd = s->make<arith::AndIOp>(lane, s->index(1));
    body({s->add(s->add(done, 1), s->mul(number, semaphoresPerChain())),
          s->add(s->mul(isOdd, -2), 1),
          pieceOf(colours[colour].start, colours[colour].end, piece,
                  batches * lanes)});
  });
}

Program::Hops Program::neighbour(const Leg &leg, const Chain &chain,
                                 int64_t sign) const {
  Hops hops = noHops();
  hops[leg.axis] = hopsAlong(leg, leg.isRing ? s->mul(chain.direction, sign)
                                             : s->index(sign));
  return hops;
}

/// Queues one round of a phase. The first round of a collective reads the
/// source, and the last round of a reduce_scatter writes the destination.
void Program::buildRound(const Phase &phase, const Chain &chain, Value round,
                         bool isFirst, bool isLast) const {
  const Leg &leg = phase.leg;
  // Each round sends the chunk that arrived in the round before. A reduction
  // starts one chunk further back, so that each sum ends on the chip that owns
  // it.
  Value behind = s->add(round, phase.reduces ? 1 : 0);
  if (leg.isRing)
    behind = s->mul(behind, chain.direction);
  Value rank =
      s->mul(s->rem(s->sub(s->add(placeOn(leg), leg.size), behind), leg.size),
             leg.rankStride);
  for (const Leg &other : phase.others)
    rank = s->add(rank, s->mul(placeOn(other), other.rankStride));
  auto at = [&](const End &end) {
    return locate(end, rank, chain.piece, phase.held);
  };

  const End &work = phase.reduces ? partial : dest;
  End onto = at(phase.isFirst ? source : work);
  Value arrived = s->add(chain.queue, 2 + 2 * phase.number);
  copy(at(isFirst ? source : work), at(isLast ? dest : work), chain.piece,
       phase.held, arrived, chain.queue, neighbour(leg, chain, 1),
       phase.reduces ? &onto : nullptr);
  wait(arrived, chain.queue);
}

void Program::buildPhase(Value batch, size_t colour, const Phase &phase) const {
  bool onlyGathers = exchange.getPattern() == Pattern::AllGather;
  // The gathering phases of an all_reduce need no ready signal. Every chip has
  // contributed to a finished sum, so every chip has started the collective.
  if (phase.reduces || onlyGathers)
    forEachChain(batch, colour, [&](const Chain &chain) {
      Value ready = s->add(chain.queue, 1 + 2 * phase.number);
      if (phase.reduces)
        signal(ready, chain.queue, neighbour(phase.leg, chain, -1));
      wait(ready, chain.queue);
    });

  int64_t rounds = phase.leg.size - 1;
  auto run = [&](int64_t first, int64_t end) {
    if (first >= end)
      return;
    s->repeat(s->index(end - first), end - first, 1, [&](Value round) {
      forEachChain(batch, colour, [&](const Chain &chain) {
        buildRound(phase, chain, s->add(round, first),
                   phase.isFirst && first == 0,
                   phase.isLast && phase.reduces && end == rounds);
      });
    });
  };
  // The first and the last round may use other buffers than the rest, so they
  // are built apart from the loop over the rounds between them.
  int64_t middle = phase.isFirst ? 1 : 0;
  int64_t last =
      phase.isLast && phase.reduces ? std::max(rounds - 1, middle) : rounds;
  run(0, middle);
  run(middle, last);
  run(last, rounds);

  if ((onlyGathers && phase.isFirst) || phase.isLast)
    forEachChain(batch, colour, [&](const Chain &chain) {
      if (onlyGathers && phase.isFirst)
        wait(chain.queue, chain.queue);
      if (phase.isLast)
        signal(done, chain.queue, noHops());
    });
}

void Program::buildRings() {
  auto phases = llvm::map_to_vector(
      colours, [&](const Colour &c) { return phasesOf(c); });
  auto startGathering = [&](size_t colour, const Chain &chain) {
    Value rank = s->index(0);
    for (const Phase &phase : phases[colour]) {
      rank = s->add(rank, s->mul(placeOn(phase.leg), phase.leg.rankStride));
      signal(s->add(chain.queue, 1 + 2 * phase.number), chain.queue,
             neighbour(phase.leg, chain, -1));
    }
    copy(locate(source, rank, chain.piece), locate(dest, rank, chain.piece),
         chain.piece, {}, chain.queue, s->add(chain.queue, 1), noHops());
  };
  s->repeat(s->index(batches), batches, 1, [&](Value batch) {
    for (size_t phase = 0; phase < phases.front().size(); ++phase) {
      for (size_t colour = 0; colour < colours.size(); ++colour) {
        if (phase == 0 && exchange.getPattern() == Pattern::AllGather)
          forEachChain(batch, colour, [&](const Chain &chain) {
            startGathering(colour, chain);
          });
        buildPhase(batch, colour, phases[colour][phase]);
      }
    }
  });
}

} // namespace tpuc
