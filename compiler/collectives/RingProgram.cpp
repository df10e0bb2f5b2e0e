/// Collectives in which chunks go from neighbour to neighbour, along one leg
/// after the other. On a line, the last chip sends to the first over the links
/// that lead back, so both directions work there too.

#include "compiler/collectives/CollectiveProgram.h"

namespace tpuc {

using kernel::Pattern;
using Program = CollectiveProgram;

/// A smaller piece is not worth its commands.
static constexpr int64_t leastPieceBytes = 8 << 10;
static constexpr int64_t maxBatches = 8;
static constexpr int64_t shareCount = 120;

/// Deals out shares of a chunk to the orders that start with each leg, so that
/// the busiest link has the least to carry.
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
    // Smoother than the largest, which leaves ties.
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
  // While one piece is on its way, the other has the link.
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

/// From the chain's queue on: one for its own chunk, and for each phase, one
/// for being ready and one for arrivals.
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

void Program::buildStep(const Phase &phase, const Chain &chain, Value step,
                        bool isFirst, bool isLast) const {
  const Leg &leg = phase.leg;
  // A sum starts one chip further on, so that it ends with its owner.
  Value behind = s->add(step, phase.reduces ? 1 : 0);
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
  // Whoever has a finished sum knows that all are ready for it.
  if (phase.reduces || onlyGathers)
    forEachChain(batch, colour, [&](const Chain &chain) {
      Value ready = s->add(chain.queue, 1 + 2 * phase.number);
      if (phase.reduces)
        signal(ready, chain.queue, neighbour(phase.leg, chain, -1));
      wait(ready, chain.queue);
    });

  int64_t steps = phase.leg.size - 1;
  auto run = [&](int64_t first, int64_t end) {
    if (first >= end)
      return;
    s->repeat(s->index(end - first), end - first, 1, [&](Value step) {
      forEachChain(batch, colour, [&](const Chain &chain) {
        buildStep(phase, chain, s->add(step, first),
                  phase.isFirst && first == 0,
                  phase.isLast && phase.reduces && end == steps);
      });
    });
  };
  int64_t middle = phase.isFirst ? 1 : 0;
  int64_t last =
      phase.isLast && phase.reduces ? std::max(steps - 1, middle) : steps;
  run(0, middle);
  run(middle, last);
  run(last, steps);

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
