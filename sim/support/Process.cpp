#include "sim/support/Process.h"

#include "sim/support/Errors.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <semaphore.h>
#include <set>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace tpusim {
namespace {

/// Holds the id of the process that a tool must not outlive.
constexpr const char *parentVariable = "TPUSIM_PARENT";

/// Leaves the child unreaped, so that its id cannot pass to another process.
void awaitEnd(pid_t child) {
  siginfo_t ignored{};
  while (waitid(P_PID, child, &ignored, WEXITED | WNOWAIT) < 0 &&
         errno == EINTR) {
  }
}

/// The children and folders to remove before a signal ends this process. A
/// handler may do almost nothing, so it wakes a thread, which cleans up and
/// raises the signal again.
class Leftovers {
public:
  /// The first call starts the watch. The object outlives `main`, as its thread
  /// does.
  static Leftovers &get() {
    static auto *leftovers = new Leftovers;
    return *leftovers;
  }

  /// Guards the sets. Once a signal has come this never returns, so nothing new
  /// starts, and nobody reports a child's end as its failure.
  std::unique_lock<std::mutex> lock() {
    std::unique_lock held(mutex);
    if (received == 0)
      return held;
    held.unlock();
    while (true)
      pause();
  }

  std::set<pid_t> children;
  std::set<std::filesystem::path> folders;

private:
  Leftovers() {
    sem_init(&wake, 0, 0);
    std::thread([this] { cleanUpAfterSignal(); }).detach();
    struct sigaction action{}, inherited{};
    action.sa_handler = [](int number) {
      // Only the first signal counts. A child often gets two: the terminal's,
      // and then its parent's SIGTERM. If the second replaced the first during
      // the clean-up, we would restore one signal and raise the other.
      int none = 0;
      if (received.compare_exchange_strong(none, number))
        sem_post(&wake);
    };
    action.sa_flags = SA_RESTART;
    // A signal that is ignored, as under nohup, stays so.
    for (int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT})
      if (sigaction(number, nullptr, &inherited) == 0 &&
          inherited.sa_handler == SIG_DFL)
        sigaction(number, &action, nullptr);
  }

  void cleanUpAfterSignal() {
    while (sem_wait(&wake) != 0) {
    }
    std::scoped_lock held(mutex);
    for (pid_t child : children)
      kill(child, SIGTERM);
    for (pid_t child : children)
      awaitEnd(child);
    for (const std::filesystem::path &folder : folders) {
      // Another thread may still be adding a file.
      std::error_code error;
      do
        remove_all(folder, error);
      while (error == std::errc::directory_not_empty ||
             error == std::errc::no_such_file_or_directory);
    }
    std::signal(received, SIG_DFL);
    std::raise(received);
  }

  static inline std::atomic<int> received = 0;
  static inline sem_t wake;
  std::mutex mutex;
};

std::vector<char *> pointersTo(const std::vector<std::string> &words) {
  std::vector<char *> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string &word : words)
    pointers.push_back(const_cast<char *>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// Returns 0, or the number of the error.
int spawn(const std::vector<std::string> &command, int errorOutput,
          pid_t &child) {
  std::vector<std::string> environment = {
      fmt::format("{}={}", parentVariable, getpid())};
  for (char **entry = environ; *entry; ++entry)
    environment.emplace_back(*entry);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, errorOutput, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null",
                                   O_WRONLY, 0);
  // SIGTERM must end the child even if we ignore it ourselves.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGTERM);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  auto held = Leftovers::get().lock();
  int error =
      posix_spawnp(&child, command[0].c_str(), &actions, &attributes,
                   pointersTo(command).data(), pointersTo(environment).data());
  if (error == 0)
    Leftovers::get().children.insert(child);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

} // namespace

ProcessResult runProcess(const std::vector<std::string> &command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw badInput("cannot start {}: {}", command[0], std::strerror(errno));
  pid_t child = 0;
  int error = spawn(command, ends[1], child);
  close(ends[1]);

  ProcessResult result;
  std::array<char, 4096> block{};
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = read(ends[0], block.data(), block.size());
    result.errorOutput.append(block.data(), std::max<ssize_t>(count, 0));
  }
  close(ends[0]);
  if (error != 0)
    throw badInput("cannot start {}: {}", command[0], std::strerror(error));
  awaitEnd(child);
  auto held = Leftovers::get().lock();
  Leftovers::get().children.erase(child);
  int status = 0;
  waitpid(child, &status, 0);
  result.status =
      WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

void endWithParent() {
  const char *parent = std::getenv(parentVariable);
  if (!parent)
    return;
  std::signal(SIGTERM, SIG_DFL);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  // It may have ended before we asked to be told. Its id lasts until it is
  // reaped, but its link to its program goes at once.
  std::error_code error;
  std::ignore = std::filesystem::read_symlink(
      fmt::format("/proc/{}/exe", std::atoi(parent)), error);
  if (error == std::errc::no_such_file_or_directory)
    std::raise(SIGTERM);
  unsetenv(parentVariable);
}

std::filesystem::path programFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

std::string findPython() {
  if (const char *chosen = std::getenv("TPUSIM_PYTHON"))
    return chosen;
  std::filesystem::path venv = programFolder() / "../../.venv/bin/python";
  return exists(venv) ? venv.lexically_normal().string() : "python3";
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern =
      std::filesystem::temp_directory_path() / "tpusim-XXXXXX";
  auto held = Leftovers::get().lock();
  if (!mkdtemp(pattern.data()))
    throw badInput("cannot create {}: {}", pattern, std::strerror(errno));
  folder = pattern;
  Leftovers::get().folders.insert(folder);
}

TemporaryFolder::~TemporaryFolder() {
  auto held = Leftovers::get().lock();
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  Leftovers::get().folders.erase(folder);
}

} // namespace tpusim
