#include "tools/tpuc/Conflicts.h"

#include "sim/support/Errors.h"

#include <CLI/CLI.hpp>

namespace tpusim {

/// Each value is `NAME=AxB`. Without a name it is for whatever has as many
/// dimensions.
static void refuseTwoValues(const CLI::Option &option) {
  std::map<std::string, std::string> bySubject;
  for (const std::string &value : option.results()) {
    size_t equals = value.rfind('=');
    std::string subject = equals == std::string::npos
                              ? std::to_string(std::ranges::count(value, 'x'))
                              : value.substr(0, equals + 1);
    if (const std::string &first =
            bySubject.emplace(subject, value).first->second;
        first != value)
      throw badInput("{0} {1} conflicts with {0} {2}", option.get_name(), value,
                     first);
  }
}

void refuseConflicts(const CLI::App &app) {
  refuseTwoValues(*app.get_option("--shape"));
  refuseTwoValues(*app.get_option("--blocks"));

  auto model = app.get_option("MODEL")->as<std::string>();
  if (model.ends_with(".s"))
    for (const char *flag : {"--shape", "--blocks", "--autotune",
                             "--auto-shard", "--explain", "--print-ir-after"})
      if (app.count(flag) > 0)
        throw badInput("{}: {} does not apply to assembly", model, flag);

  constexpr std::string_view forDisassembly[] = {"MODEL", "--emit", "--output",
                                                 "--verbose"};
  if (model.ends_with(".tpux") && app.count("--emit") > 0)
    for (const CLI::Option *option : app.parse_order())
      if (std::ranges::count(forDisassembly, option->get_name()) == 0)
        throw badInput("{}: {} does not apply to a compiled program", model,
                       option->get_name());
}

} // namespace tpusim
