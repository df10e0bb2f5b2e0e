#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tpusim {

/// The threads that compute the values of one simulation. They start when work
/// first pays for them, and end with this object, so a process that forks
/// between runs has none. An instruction takes well under a millisecond, so a
/// thread without work polls for a while before it sleeps.
class Workers {
public:
  /// `threads` includes the caller's. With 0, there is one for each processor
  /// that the process may use.
  explicit Workers(int threads = 1);
  ~Workers();

  int threadCount() const { return threads; }

  /// Calls `compute(first, end)` on ranges that together cover 0 up to `count`,
  /// and returns when all are done. `nanoseconds` is a guess at the time of
  /// all. `compute` may use the workers too. What it throws is thrown here.
  void share(int64_t count, double nanoseconds,
             const std::function<void(int64_t, int64_t)> &compute);
  /// Whether `share` would use more than one thread.
  bool wouldShare(double nanoseconds) const {
    return threads > 1 && nanoseconds >= 2 * leastNanoseconds;
  }

private:
  /// A shorter range is not worth handing over.
  static constexpr double leastNanoseconds = 4000;

  struct Job {
    const std::function<void(int64_t, int64_t)> &compute;
    int64_t count, parts;
    /// The caller takes parts from the front and the others from the back, so
    /// each tends to get the rows that it has in its cache.
    int64_t front, back;
    std::atomic<int64_t> unfinished;
    std::exception_ptr failure = nullptr;
  };

  /// Computes one part of `job`, or of any if it is null. Returns false if all
  /// have been taken.
  bool computePart(Job *job);
  void serve();

  int threads;
  std::mutex mutex;
  std::condition_variable posted;
  /// Those that have parts left to take.
  std::vector<Job *> jobs;
  std::atomic<bool> hasJobs = false, isEnding = false;
  std::vector<std::thread> helpers;
};

} // namespace tpusim
