#include "sim/exec/Workers.h"

#include <algorithm>
#include <sched.h>
#include <utility>

namespace tpusim {

static constexpr std::chrono::microseconds pollingTime(500);
/// Several parts for each thread even out their speeds.
static constexpr int64_t partsPerThread = 4;

static thread_local bool isInsideJob = false;

static int usableProcessors() {
  cpu_set_t processors;
  return sched_getaffinity(0, sizeof(processors), &processors) == 0
             ? CPU_COUNT(&processors)
             : static_cast<int>(std::thread::hardware_concurrency());
}

Workers::Workers(int threads)
    : threads(threads > 0 ? threads : usableProcessors()) {}

Workers::~Workers() {
  {
    std::scoped_lock lock(mutex);
    isEnding = true;
  }
  posted.notify_all();
  for (std::thread &helper : helpers)
    helper.join();
}

void Workers::share(int64_t count, double nanoseconds,
                    const std::function<void(int64_t, int64_t)> &compute) {
  if (!wouldShare(nanoseconds) || count < 2)
    return compute(0, count);
  int64_t parts = std::min(
      {count, partsPerThread * threads,
       static_cast<int64_t>(std::min(nanoseconds / leastNanoseconds, 1e9))});
  Job job = {compute, count, parts, 0, parts, parts};
  {
    std::scoped_lock lock(mutex);
    try {
      while (std::ssize(helpers) + 1 < std::min<int64_t>(threads, parts))
        helpers.emplace_back(&Workers::serve, this);
    } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch)
      // The host allows no more threads, and those that exist can do it all.
    }
    jobs.push_back(&job);
    hasJobs = true;
  }
  posted.notify_all();
  while (computePart(&job)) {
  }
  // Inside a part, taking on another job's would hold this one up for long.
  while (job.unfinished > 0)
    if (isInsideJob || !hasJobs || !computePart(nullptr))
      std::this_thread::yield();
  if (job.failure)
    std::rethrow_exception(job.failure);
}

bool Workers::computePart(Job *job) {
  int64_t part = 0;
  {
    std::scoped_lock lock(mutex);
    if (job ? job->front == job->back : jobs.empty())
      return false;
    part = job ? job->front++ : --(job = jobs.front())->back;
    if (job->front == job->back)
      std::erase(jobs, job);
    hasJobs = !jobs.empty();
  }
  bool wasInsideJob = std::exchange(isInsideJob, true);
  try {
    job->compute(job->count * part / job->parts,
                 job->count * (part + 1) / job->parts);
  } catch (...) {
    std::scoped_lock lock(mutex);
    job->failure = std::current_exception();
  }
  isInsideJob = wasInsideJob;
  --job->unfinished;
  return true;
}

void Workers::serve() {
  using Clock = std::chrono::steady_clock;
  for (Clock::time_point busyAt = Clock::now(); !isEnding;) {
    if (hasJobs && computePart(nullptr)) {
      busyAt = Clock::now();
    } else if (Clock::now() - busyAt < pollingTime) {
      std::this_thread::yield();
    } else {
      std::unique_lock lock(mutex);
      posted.wait(lock, [&] { return hasJobs || isEnding; });
      busyAt = Clock::now();
    }
  }
}

} // namespace tpusim
