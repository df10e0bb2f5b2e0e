#include "sim/model/core/DmaUnit.h"

#include "sim/exec/TransferExecutor.h"

#include <cmath>

namespace tpusim {

void DmaUnit::Engine::awaitTurn(double share) {
  alarm.sleepUntil(
      takenAt + core.target.dma.startupCycles +
      static_cast<Cycle>(share * real(job->cost().engine.issueCycles)));
  if (std::ssize(answers) < core.target.dma.chunksInFlight)
    return;
  Cycle answer = answers.front();
  answers.pop_front();
  if (answer <= core.clock.now())
    return;
  core.ledger.setState(number, UnitState::Hbm);
  alarm.sleepUntil(answer);
  core.ledger.setState(number, UnitState::Busy);
}

void DmaUnit::Engine::sent(Cycle answer) {
  ++requests;
  answers.push_back(answer);
  landsAt = std::max(landsAt, answer);
}

DmaUnit::DmaUnit(const sc_core::sc_module_name &name, CoreResources &core,
                 MemoryPort &memory, Semaphores &semaphores,
                 FaultHandler onFault)
    : sc_module(name), core(core), memory(memory), semaphores(semaphores),
      onFault(std::move(onFault)), wake(core.agenda), landed(core.agenda) {
  for (int64_t i = 0; i < core.target.dma.engines; ++i)
    sc_core::sc_spawn([this, &engine = engines.emplace_back(
                                 core, core.ledger.numberOf(
                                           UnitKind::Dma, i))] { run(engine); },
                      sc_core::sc_gen_unique_name("engine"));
  SC_METHOD(dispatch);
  sensitive << wake.event();
  dont_initialize();
  SC_METHOD(deliverSignals);
  sensitive << landed.event();
  dont_initialize();
}

void DmaUnit::push(DmaJob job) {
  Task &task = queue.emplace_back(std::move(job)).task;
  task.wake = &wake;
  core.scoreboard.order(task);
  wake.setFor(task.issuedAt);
}

void DmaUnit::describe(Fingerprint &fingerprint) const {
  fingerprint.add(queue.size(), landings.size());
  for (const DmaJob &job : queue) {
    core.scoreboard.describe(job.task, fingerprint);
    semaphores.describe(*job.signal, fingerprint);
  }
  for (const Engine &engine : engines) {
    fingerprint.add(engine.job ? engine.job->task.work->serial : 0);
    if (!engine.job)
      continue;
    semaphores.describe(*engine.job->signal, fingerprint);
    fingerprint.add(fingerprint.now - engine.takenAt, engine.requests,
                    engine.answers.size());
    fingerprint.addTimes(engine.freeAt, engine.landsAt);
    for (Cycle answer : engine.answers)
      fingerprint.addTimes(answer);
  }
  for (const auto &[cycle, landing] : landings) {
    fingerprint.addTimes(cycle);
    fingerprint.add(landing.usesHbm);
    semaphores.describe(*landing.signal, fingerprint);
  }
}

void DmaUnit::dispatch() {
  const Cycle now = core.clock.now();
  auto canStart = [&](const DmaJob &job) {
    return job.task.blockers == 0 &&
           std::ranges::none_of(engines, [&](const Engine &engine) {
             return engine.job &&
                    engine.job->signal->semaphore == job.signal->semaphore;
           });
  };
  for (Engine &engine : engines) {
    if (engine.job)
      continue;
    auto oldest = std::ranges::find_if(queue, canStart);
    if (oldest != queue.end() && oldest->task.issuedAt <= now) {
      engine.job = std::move(*oldest);
      queue.erase(oldest);
      dequeuedEvent.notify(sc_core::SC_ZERO_TIME);
      engine.takenAt = now;
      engine.alarm.setFor(now + core.target.dma.startupCycles);
      core.ledger.setState(engine.number, UnitState::Startup);
      continue;
    }
    if (oldest != queue.end())
      wake.setFor(oldest->task.issuedAt);
    bool isBlocked = !queue.empty() && queue.front().task.blockers > 0;
    core.ledger.setState(engine.number,
                         isBlocked ? UnitState::Dependency : UnitState::Idle);
  }
}

void DmaUnit::run(Engine &engine) {
  while (true) {
    sc_core::wait(engine.alarm.event());
    const DmaJob &job = *engine.job;
    core.ledger.setState(engine.number, UnitState::Busy);
    bool usesHbm = job.cost().hbm.count > 0;
    countInFlight(usesHbm ? 1 : 0);
    try {
      perform(engine, job);
      core.ledger.noteIssue(engine.number, job.task.instruction, engine.takenAt,
                            core.clock.now());
      Cycle landing = std::max(engine.landsAt, core.clock.now());
      landings.emplace(landing, Landing{job.signal, usesHbm});
      landed.setFor(landing);
    } catch (const Error &error) {
      onFault(error, job.task.instruction);
    }
    engine.job.reset();
    engine.answers.clear();
    engine.requests = 0;
    wake.ringNow();
  }
}

void DmaUnit::perform(Engine &engine, const DmaJob &job) {
  // Data flows no faster than HBM and CMEM let it. VMEM's ports delay the
  // transfer only if they cannot keep up with that.
  const TransferCost &cost = job.cost();
  Cost flow = cost.engine;
  flow.issueCycles = std::max(
      flow.issueCycles,
      static_cast<Cycle>(std::ceil(hbmBusyCycles(
          core.target, cost.hbm, job.transfer.dest.space == Space::Hbm))));
  Cycle start = core.clock.now();
  int64_t cmemBytes = cost.cmemReadBytes + cost.cmemWriteBytes;
  flow.issueCycles =
      core.memory.cmem.port.book(start, flow.issueCycles, cmemBytes) - start;
  Cycle portsDone = core.vmemPorts.book(start, flow);
  engine.landsAt = portsDone > start + flow.issueCycles ? portsDone : start;
  engine.freeAt = start + (cmemBytes > 0 ? flow : cost.engine).issueCycles;

  if (cost.hbm.count > 0 && !memory.takesPatterns() && job.movesValues) {
    isPacked(job.transfer.type) ? transportPackedRuns(job, engine)
                                : transportRuns(job, engine);
  } else {
    if (job.movesValues)
      moveDirectly(job);
    requestChunks(job, engine);
  }
  engine.alarm.sleepUntil(engine.freeAt);
  if (cmemBytes > 0)
    engine.landsAt = std::max<Cycle>(
        engine.landsAt, core.clock.now() + std::llround(core.target.cyclesOfNs(
                                               core.target.cmem.latencyNs)));
}

void DmaUnit::requestChunks(const DmaJob &job, Engine &engine) {
  const HbmRuns &runs = job.cost().hbm;
  if (runs.count == 0)
    return;
  bool write = job.transfer.dest.space == Space::Hbm;
  int64_t address =
      byteAddressOf(job.transfer.type,
                    (write ? job.transfer.dest : job.transfer.source).address);
  int64_t chunkBytes = core.target.dma.chunkBytes;
  int64_t runsPerChunk = std::max<int64_t>(chunkBytes / runs.bytesEach, 1);
  auto total = static_cast<double>(runs.count * runs.bytesEach);
  for (int64_t run = 0; run < runs.count; run += runsPerChunk) {
    for (int64_t offset = 0; offset < runs.bytesEach; offset += chunkBytes) {
      engine.awaitTurn(static_cast<double>(run * runs.bytesEach + offset) /
                       total);
      engine.sent(
          memory.request(write, address,
                         {std::min(runsPerChunk, runs.count - run),
                          std::min(chunkBytes, runs.bytesEach - offset)},
                         job.transfer.isBackground));
    }
  }
}

const std::byte *DmaUnit::indicesOf(const DmaJob &job) const {
  if (job.transfer.opcode == Opcode::DmaCopy)
    return nullptr;
  return core.memory.at(job.transfer.index.space, job.transfer.index.address);
}

void DmaUnit::moveDirectly(const DmaJob &job) {
  const Transfer &transfer = job.transfer;
  auto byteOf = [&](int64_t address) {
    return byteAddressOf(transfer.type, address);
  };
  auto baseOf = [&](const Transfer::End &end, const Region &region,
                    bool write) -> std::byte * {
    if (region.empty())
      return nullptr;
    return end.space == Space::Hbm
               ? memory.direct(write, byteOf(end.address), region)
               : core.memory.at(end.space, byteOf(end.address));
  };
  Footprint footprint = transfer.footprint();
  std::byte *dest = baseOf(transfer.dest, footprint.writes[0], true);
  const std::byte *source = baseOf(transfer.source, footprint.reads[0], false);
  forEachPiece(transfer, indicesOf(job), [&](const TransferPiece &piece) {
    if (transfer.dest.space == Space::Hbm && memory.beforeWrite)
      memory.beforeWrite(
          Region::ofElements(Space::Hbm, piece.dest, transfer.type,
                             piece.runs.runBytes / byteSizeOf(transfer.type),
                             piece.runs.counts, piece.runs.destStrides));
    movePiece(transfer, piece,
              dest + (byteOf(piece.dest) - byteOf(transfer.dest.address)),
              piece.source ? source + (byteOf(*piece.source) -
                                       byteOf(transfer.source.address))
                           : nullptr,
              core.memory.values->workers());
  });
}

void DmaUnit::transportRuns(const DmaJob &job, Engine &engine) {
  const Transfer &transfer = job.transfer;
  bool write = transfer.dest.space == Space::Hbm;
  int64_t elementBytes = byteSizeOf(transfer.type);
  int64_t chunkBytes = roundUp(core.target.dma.chunkBytes, elementBytes);
  std::vector<std::byte> filler(write ? chunkBytes : 0);
  if (write)
    fillRun(transfer, filler.data(), chunkBytes);

  double sentBytes = 0;
  auto transportRun = [&](int64_t address, std::byte *local, int64_t bytes) {
    for (int64_t offset = 0; offset < bytes; offset += chunkBytes) {
      int64_t length = std::min(chunkBytes, bytes - offset);
      engine.awaitTurn(sentBytes /
                       static_cast<double>(job.cost().hbmPayloadBytes));
      engine.sent(memory.access(write, address + offset,
                                local ? local + offset : filler.data(),
                                length));
      sentBytes += static_cast<double>(length);
    }
  };

  forEachPiece(transfer, indicesOf(job), [&](const TransferPiece &piece) {
    const CopyRuns &runs = piece.runs;
    forEachIndex(runs.counts, [&](const Dims &index) {
      int64_t dest = piece.dest + index.dot(runs.destStrides);
      int64_t source = piece.source.value_or(0) + index.dot(runs.sourceStrides);
      if (write)
        transportRun(dest,
                     piece.source
                         ? core.memory.at(transfer.source.space, source)
                         : nullptr,
                     runs.runBytes);
      else if (piece.source)
        transportRun(source, core.memory.at(transfer.dest.space, dest),
                     runs.runBytes);
      else
        fillRun(transfer, core.memory.at(transfer.dest.space, dest),
                runs.runBytes);
    });
  });
}

void DmaUnit::transportPackedRuns(const DmaJob &job, Engine &engine) {
  const Transfer &transfer = job.transfer;
  bool write = transfer.dest.space == Space::Hbm;
  auto onChip = [&](const Transfer::End &end, int64_t address) {
    return core.memory.at(end.space, byteAddressOf(transfer.type, address));
  };
  int64_t chunkElements = 2 * core.target.dma.chunkBytes;
  double sentBytes = 0;
  auto transportChunk = [&](const TransferPiece &chunk) {
    if (!write && !chunk.source)
      return movePiece(transfer, chunk, onChip(transfer.dest, chunk.dest),
                       nullptr);
    int64_t first = write ? chunk.dest : *chunk.source,
            count = chunk.runs.runBytes;
    int64_t address = byteAddressOf(transfer.type, first);
    int64_t bytes = byteSizeOf(transfer.type, (first & 1) + count);
    std::vector<std::byte> staging(bytes);
    engine.awaitTurn(sentBytes /
                     static_cast<double>(job.cost().hbmPayloadBytes));
    sentBytes += static_cast<double>(count) / 2;
    if (!write) {
      engine.sent(memory.access(false, address, staging.data(), bytes));
      return movePiece(transfer, chunk, onChip(transfer.dest, chunk.dest),
                       staging.data());
    }
    movePiece(transfer, chunk, staging.data(),
              chunk.source ? onChip(transfer.source, *chunk.source) : nullptr);
    engine.sent(memory.writeHalves(first, staging.data(), count));
  };

  forEachPiece(transfer, indicesOf(job), [&](const TransferPiece &piece) {
    const CopyRuns &runs = piece.runs;
    forEachIndex(runs.counts, [&](const Dims &index) {
      for (int64_t done = 0; done < runs.runBytes; done += chunkElements) {
        TransferPiece chunk = {piece.dest + index.dot(runs.destStrides) + done,
                               piece.source,
                               {std::min(chunkElements, runs.runBytes - done)}};
        if (chunk.source)
          *chunk.source += index.dot(runs.sourceStrides) + done;
        transportChunk(chunk);
      }
    });
  });
}

void DmaUnit::countInFlight(int change) {
  hbmTransfersInFlight += change;
  core.ledger.setState(core.ledger.numberOf(UnitKind::Hbm),
                       hbmTransfersInFlight > 0 ? UnitState::Busy
                                                : UnitState::Idle);
}

void DmaUnit::deliverSignals() {
  while (!landings.empty() && landings.begin()->first <= core.clock.now()) {
    auto [signal, usesHbm] = landings.begin()->second;
    semaphores.deliver(*signal);
    countInFlight(usesHbm ? -1 : 0);
    landings.erase(landings.begin());
  }
  if (!landings.empty())
    landed.setFor(landings.begin()->first);
}

} // namespace tpusim
