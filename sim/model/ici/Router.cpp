#include "sim/model/ici/Router.h"

namespace tpusim {

/// Two chips on a line have one link each. Both count it as the upward one,
/// which makes them alike.
static bool isPair(const Topology &topology, int axis) {
  return topology.extents[axis] == 2 && !topology.wraps[axis];
}

std::string nameOfLink(const Topology &topology, int64_t chip, int link) {
  int axis = link / 2;
  bool isUpward = isPair(topology, axis)
                      ? topology.coordinatesOf(chip)[axis] == 0
                      : link % 2 == 0;
  return {axisNames[axis], isUpward ? '+' : '-'};
}

bool hasLink(const Topology &topology, int64_t chip, int link) {
  int axis = link / 2;
  if (isPair(topology, axis))
    return link % 2 == 0;
  return topology.wraps[axis] ||
         topology.coordinatesOf(chip)[axis] !=
             (link % 2 == 0 ? topology.extents[axis] - 1 : 0);
}

Router::Router(const sc_core::sc_module_name &name, const Target &target,
               Agenda &agenda)
    : sc_module(name), target(target), clock(target), arrived(agenda) {
  SC_METHOD(handleArrivals);
  sensitive << arrived.event();
  dont_initialize();
}

void Router::connect(const Topology &newTopology, int64_t chip,
                     const std::function<Router &(int64_t)> &routerOf,
                     const Coordinates &newPeriods) {
  topology = newTopology;
  periods = newPeriods;
  place = topology.coordinatesOf(chip);
  for (int link = 0; link < linkCount; ++link) {
    Coordinates other = place;
    other[link / 2] += link % 2 == 0 ? 1 : -1;
    links[link].neighbour = &routerOf(topology.chipAt(other));
  }
}

Coordinates Router::routeOf(const Coordinates &offset) const {
  Coordinates hops;
  for (int axis = 0; axis < maxAxes; ++axis) {
    int64_t extent = topology.extents[axis];
    hops[axis] = offset[axis] % extent;
    if (isPair(topology, axis))
      hops[axis] = std::abs(hops[axis]);
    else if (!topology.wraps[axis])
      hops[axis] = (place[axis] + hops[axis] + extent) % extent - place[axis];
  }
  return hops;
}

int Router::firstLinkOf(const Coordinates &hops) {
  for (int axis = 0; axis < maxAxes; ++axis)
    if (hops[axis] != 0)
      return 2 * axis + (hops[axis] < 0 ? 1 : 0);
  return -1;
}

/// If each of the n chips of a line sends h places on, counting around, then
/// min(h, n - h) of those packets cross the middle link in each direction.
/// Where the first chips stand for the line, only so many hops load their
/// links.
bool Router::takesBandwidth(const Packet &packet, int axis) const {
  return periods[axis] == 0 || topology.wraps[axis] ||
         std::abs(packet.hops[axis]) >
             2 * std::abs(packet.route[axis]) - topology.extents[axis];
}

/// Those packets take 2h(n - h) / n hops on average, since some go the whole
/// way back. That is what the rounds of a ring collective add up.
double Router::hopsPerLink(const Packet &packet, int axis) const {
  int64_t places = std::abs(packet.route[axis]), chips = topology.extents[axis];
  if (periods[axis] == 0 || topology.wraps[axis] || places < periods[axis])
    return 1;
  return std::max(2 * real(chips - places) / real(chips), 1.0);
}

void Router::send(Packet packet, Cycle cycle) {
  int number = firstLinkOf(packet.hops);
  if (number < 0)
    return receive(std::move(packet), number, cycle, cycle);
  Link &link = links[number];
  FineTime start = fineTimeOf(cycle), end = start;
  FineTime duration =
      fineTimeOf(real(packet.bytes) / target.sustainedIciBytesPerCycle());
  if (!takesBandwidth(packet, number / 2)) {
    end += duration;
  } else if (packet.bytes > 0) {
    start = std::max(start, link.freeAt);
    link.freeAt = end = start + duration;
    sentBytes[number] += packet.bytes;
    for (Observer *observer : observers)
      observer->linkBooked(number, nearestCycleTo(start), nearestCycleTo(end));
  }
  FineTime latency =
      fineTimeOf(std::max(target.cyclesOfNs(target.ici.latencyNs), 1.0) *
                 hopsPerLink(packet, number / 2));
  packet.hops[number / 2] -= number % 2 == 0 ? 1 : -1;
  link.neighbour->receive(std::move(packet), number,
                          nearestCycleTo(start + latency),
                          nearestCycleTo(end + latency));
}

void Router::describe(Fingerprint &fingerprint) const {
  for (const Link &link : links)
    fingerprint.addFineTime(link.freeAt);
}

void Router::receive(Packet packet, int link, Cycle head, Cycle tail) {
  Cycle due = firstLinkOf(packet.hops) < 0 ? tail : head;
  arrivals.emplace(std::pair(due, link), std::move(packet));
  arrived.setFor(due);
}

void Router::handleArrivals() {
  Cycle now = clock.now();
  while (!arrivals.empty() && arrivals.begin()->first.first <= now) {
    Packet packet = std::move(arrivals.extract(arrivals.begin()).mapped());
    if (firstLinkOf(packet.hops) < 0)
      packet.land(*this);
    else
      send(std::move(packet), now);
  }
  if (!arrivals.empty())
    arrived.setFor(arrivals.begin()->first.first);
}

} // namespace tpusim
