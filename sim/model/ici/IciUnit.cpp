#include "sim/model/ici/IciUnit.h"

#include "sim/exec/TransferExecutor.h"
#include "sim/model/ici/KnownCopies.h"

#include <cmath>

namespace tpusim {

struct IciUnit::Message {
  IciCommand command;
  int64_t queue = 0;
  Coordinates hops{};
  int64_t unsentBytes = 0;
  /// Of the contiguous runs at each end.
  int64_t sourceRunBytes = 0, destRunBytes = 0;
  std::vector<std::byte> values;
  /// That of `values`, in a timing-only run.
  Origin origin = known;
};

static HbmRuns runsOf(int64_t bytes, int64_t runBytes) {
  int64_t count = ceilDiv(bytes, runBytes);
  return {count, ceilDiv(bytes, count)};
}

static IciUnit &unitOf(Router &router) {
  return static_cast<IciUnit::Port &>(router).unit;
}

IciUnit::IciUnit(const sc_core::sc_module_name &name, const Target &target,
                 Agenda &chipAgenda, MemoryPort::Socket &socket,
                 std::function<void(const Error &)> onFault)
    : sc_module(name), router(target, chipAgenda, *this), target(target),
      clock(target), memory(socket, clock), onFault(std::move(onFault)),
      wake(chipAgenda) {
  SC_THREAD(run);
}

void IciUnit::start(const Launch &launch) {
  router.observers = launch.observersOf(0);
  memory.beforeWrite = launch.beforeWrite;
  bool follows = launch.knownHbm && launch.knownHbm->followsTensors;
  knownHbm = follows ? launch.knownHbm : nullptr;
}

void IciUnit::at(Cycle cycle, std::function<void()> action) {
  agenda.emplace(cycle, std::move(action));
  wake.setFor(cycle);
}

void IciUnit::run() {
  while (true) {
    while (!agenda.empty() && agenda.begin()->first <= clock.now()) {
      try {
        agenda.extract(agenda.begin()).mapped()();
      } catch (const Error &error) {
        onFault(error);
      }
    }
    if (!agenda.empty())
      wake.setFor(agenda.begin()->first);
    sc_core::wait(wake.event());
  }
}

void IciUnit::begin(Cycle cycle) {
  heldUntil = cycle + std::llround(target.cyclesOfNs(target.ici.startupNs));
}

void IciUnit::post(int64_t queue, const IciCommand &command, Cycle cycle) {
  ++unfinished;
  at(std::max(cycle, heldUntil), [this, queue, command] {
    std::deque<Queued> &commands = queues[queue];
    commands.push_back({command, serials++});
    if (commands.size() == 1)
      advance(queue);
  });
}

bool IciUnit::tryTake(int64_t semaphore, int64_t count) {
  int64_t &value = semaphores[semaphore];
  if (value < count)
    return false;
  if ((value -= count) == 0)
    semaphores.erase(semaphore);
  return true;
}

void IciUnit::describe(Fingerprint &fingerprint) const {
  for (auto [semaphore, value] : semaphores)
    if (value != 0)
      fingerprint.add(semaphore, value);
  fingerprint.add(-1);
  fingerprint.addTimes(heldUntil);
  fingerprint.addFineTime(combinesUntil);
  router.describe(fingerprint);
}

void IciUnit::raise(int64_t semaphore) {
  ++semaphores[semaphore];
  signalledEvent.notify(sc_core::SC_ZERO_TIME);
  if (auto waiting = blocked.extract(semaphore))
    for (int64_t queue : waiting.mapped())
      advance(queue);
}

void IciUnit::finishFirst(int64_t queue) {
  queues[queue].pop_front();
  --unfinished;
}

void IciUnit::advance(int64_t queue) {
  for (; !queues[queue].empty(); finishFirst(queue)) {
    const Queued &first = queues[queue].front();
    int64_t semaphore = first.command.semaphore;
    if (first.command.opcode == Opcode::IciCopy)
      return startCopy(queue, first);
    if (first.command.opcode == Opcode::IciSignal)
      router.send({router.routeOf(first.command.offset), 0,
                   [semaphore](Router &last) {
                     IciUnit &unit = unitOf(last);
                     unit.at(unit.clock.now(),
                             [&unit, semaphore] { unit.raise(semaphore); });
                   }},
                  clock.now());
    else if (!tryTake(semaphore, first.command.count))
      return blocked[semaphore].push_back(queue);
  }
  queues.erase(queue);
}

void IciUnit::startCopy(int64_t queue, const Queued &copy) {
  const Transfer &transfer = copy.command.transfer;
  ElementType type = transfer.type;
  auto runBytesOf = [&](const Transfer::End &end) {
    return ceilDiv(
        CopyRuns::of(byteSizeOf(type), transfer.shape, end.strides, end.strides)
            .runBytes,
        packingOf(type));
  };
  auto message = std::make_shared<Message>(
      Message{copy.command, queue, router.routeOf(copy.command.offset),
              byteSizeOf(type, transfer.shape.product()),
              runBytesOf(transfer.source), runBytesOf(transfer.dest)});
  if (copy.command.isWithHost()) {
    bool isToHost = transfer.dest.space == Space::Host;
    hostLinks[isToHost].copies.push_back(message);
    if (hostLinks[isToHost].copies.size() == 1)
      feedHostLink(isToHost);
    return;
  }
  if (copy.command.movesValues)
    message->values = packSource(
        transfer,
        memory.direct(false, byteAddressOf(type, transfer.source.address),
                      transfer.footprint().reads[0]));
  if (knownHbm)
    message->origin = packKnown(*knownHbm, copy.command, message->values);
  at(clock.now() + target.dma.startupCycles,
     [this, message, serial = copy.serial] {
       int link = Router::firstLinkOf(message->hops);
       Feed &waiting = feeds[link + 1];
       waiting.copies[serial] = message;
       if (!waiting.isDue)
         feed(link);
     });
}

/// Sends one packet, and comes back when the next is wanted.
void IciUnit::feed(int link) {
  Feed &waiting = feeds[link + 1];
  if (!(waiting.isDue = !waiting.copies.empty()))
    return;
  std::shared_ptr<Message> message = waiting.copies.begin()->second;
  int64_t bytes = std::min(message->unsentBytes, target.dma.chunkBytes);
  bool isLast = (message->unsentBytes -= bytes) == 0;
  const Transfer &transfer = message->command.transfer;
  Cycle read = memory.request(
      false, byteAddressOf(transfer.type, transfer.source.address),
      runsOf(bytes, message->sourceRunBytes));
  router.send({message->hops, bytes,
               [message, bytes, isLast](Router &last) {
                 IciUnit &unit = unitOf(last);
                 unit.at(unit.clock.now(),
                         [=, &unit] { unit.land(*message, bytes, isLast); });
               }},
              read);
  if (isLast) {
    waiting.copies.erase(waiting.copies.begin());
    at(read, [this, queue = message->queue] {
      finishFirst(queue);
      advance(queue);
    });
  }

  // Within the chip, packets go as fast as HBM can read and write them.
  double rate = link < 0 ? target.hbmBytesPerCycle() / 2
                         : target.sustainedIciBytesPerCycle();
  double window = real(target.ici.packetsInFlight * target.dma.chunkBytes);
  // If a read takes longer than the window takes to send, then the window sets
  // the pace, and not the link.
  double latency = target.cyclesOfNs(target.hbm.latencyNs);
  Cycle pause = latency > window / rate
                    ? std::llround(latency * real(bytes) / window)
                    : 0;
  FineTime ahead = fineTimeOf(std::max(window / rate, latency));
  FineTime free = link < 0 ? fineTimeOf(read) : router.freeAt(link);
  at(std::max<Cycle>(clock.now() + std::max<Cycle>(pause, 1),
                     nearestCycleTo(free - ahead)),
     [this, link] { feed(link); });
}

/// Sends one packet, and comes back when the link is free again.
void IciUnit::feedHostLink(bool isToHost) {
  HostLink &link = hostLinks[isToHost];
  std::shared_ptr<Message> message = link.copies.front();
  const Transfer &transfer = message->command.transfer;
  int64_t bytes = std::min(message->unsentBytes, target.dma.chunkBytes);
  Cycle inHbm = memory.request(
      !isToHost,
      byteAddressOf(transfer.type,
                    (isToHost ? transfer.source : transfer.dest).address),
      runsOf(bytes,
             isToHost ? message->sourceRunBytes : message->destRunBytes));
  // What is left of a cycle carries over to the next packet.
  if (nearestCycleTo(link.freeAt) < clock.now())
    link.freeAt = fineTimeOf(clock.now());
  link.freeAt += fineTimeOf(real(bytes) / target.hostBytesPerCycle());
  Cycle sent = nearestCycleTo(link.freeAt);
  if ((message->unsentBytes -= bytes) == 0)
    at(std::max(sent, inHbm) +
           std::llround(target.cyclesOfNs(target.host.latencyNs)),
       [this, message] {
         moveHostValues(message->command);
         raise(message->command.semaphore);
         finishFirst(message->queue);
         advance(message->queue);
       });
  at(sent, [this, isToHost, &link] {
    if (link.copies.front()->unsentBytes == 0)
      link.copies.pop_front();
    if (!link.copies.empty())
      feedHostLink(isToHost);
  });
}

/// A timing-only run does not follow values through the host.
void IciUnit::moveHostValues(const IciCommand &command) {
  const Transfer &transfer = command.transfer;
  if (knownHbm && transfer.dest.space == Space::Hbm)
    landKnown(*knownHbm, command, skipped, {});
  if (!command.movesValues)
    return;
  auto startOf = [&](const Transfer::End &end, const Region &region,
                     bool write) {
    int64_t address = byteAddressOf(transfer.type, end.address);
    if (end.space == Space::Host) {
      hostBytes.resize(std::max<size_t>(hostBytes.size(), region.end));
      return hostBytes.data() + address;
    }
    if (write && memory.beforeWrite)
      memory.beforeWrite(region);
    return memory.direct(write, address, region);
  };
  Footprint footprint = transfer.footprint();
  std::vector<std::byte> values =
      packSource(transfer, startOf(transfer.source, footprint.reads[0], false));
  landPacked(transfer, std::nullopt, values.data(),
             startOf(transfer.dest, footprint.writes[0], true));
}

void IciUnit::land(const Message &message, int64_t bytes, bool isLast) {
  const IciCommand &command = message.command;
  const Transfer &transfer = command.transfer;
  HbmRuns runs = runsOf(bytes, message.destRunBytes);
  int64_t onto = byteAddressOf(transfer.type, command.onto.source.address);
  int64_t address = byteAddressOf(transfer.type, transfer.dest.address);
  Cycle combining = 0;
  if (command.combiner) {
    combinesUntil =
        std::max(combinesUntil, fineTimeOf(memory.request(false, onto, runs))) +
        fineTimeOf(real(bytes) / real(target.ici.combineBytesPerCycle));
    combining = nearestCycleTo(combinesUntil) - clock.now();
  }
  Cycle written = memory.request(true, address, runs);
  if (!isLast)
    return;
  if (command.movesValues) {
    Region region = transfer.footprint().writes[0];
    if (memory.beforeWrite)
      memory.beforeWrite(region);
    std::byte *dest = memory.direct(true, address, region);
    if (command.combiner)
      landPacked(transfer, std::nullopt,
                 packSource(command.onto,
                            memory.direct(false, onto,
                                          command.onto.footprint().reads[0]))
                     .data(),
                 dest);
    landPacked(transfer, command.combiner, message.values.data(), dest);
  }
  if (knownHbm)
    landKnown(*knownHbm, command, message.origin, message.values);
  at(written + combining,
     [this, semaphore = command.semaphore] { raise(semaphore); });
}

} // namespace tpusim
