#include "tools/tpusim/PythonCommand.h"

#include "sim/support/Errors.h"
#include "sim/support/Process.h"

#include <cstring>
#include <unistd.h>

namespace tpusim {

void becomePython(std::string_view what, const std::string &module,
                  const std::vector<std::string> &arguments) {
  std::string python = findPython();
  if (runProcess({python, "-P", "-c", "import tpusim"}).status != 0)
    throw badInput("{} needs the Python package tpusim, which {} lacks; "
                   "TPUSIM_PYTHON may name another Python",
                   what, python);
  std::vector<const char *> command = {python.c_str(), "-P", "-m",
                                       module.c_str()};
  for (const std::string &argument : arguments)
    command.push_back(argument.c_str());
  command.push_back(nullptr);
  execvp(command[0], const_cast<char *const *>(command.data()));
  throw badInput("cannot start {}: {}", python, std::strerror(errno));
}

} // namespace tpusim
