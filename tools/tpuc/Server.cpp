#include "tools/tpuc/Server.h"

#include "sim/support/Process.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <iostream>

namespace tpusim {

int serve(const std::function<int(int, char **)> &run) {
  // The folder must go even if the caller has died during a compilation.
  std::signal(SIGPIPE, SIG_IGN);
  TemporaryFolder folder;
  std::cout << (folder / "").string() << '\0' << std::flush;
  std::vector<std::string> words = {"tpuc"};
  for (std::string word; std::getline(std::cin, word, '\0');) {
    if (!word.empty()) {
      words.push_back(word);
      continue;
    }
    std::vector<char *> pointers;
    pointers.reserve(words.size());
    for (std::string &argument : words)
      pointers.push_back(argument.data());
    int status = run(static_cast<int>(pointers.size()), pointers.data());
    std::cout << '\0' << status << '\0' << std::flush;
    // Each run registers its logger anew.
    spdlog::drop_all();
    words.resize(1);
  }
  return 0;
}

} // namespace tpusim
