#include "runtime/regress/Suite.h"

#include "sim/support/Errors.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"
#include "sim/target/TomlFile.h"

#include <charconv>
#include <set>

namespace tpusim {
namespace {

constexpr int64_t suiteFormat = 1;

/// The first are for one kernel; the rest may also be the suite's defaults.
constexpr std::string_view keys[] = {
    "name",   "model",     "llm",       "inputs",           "expected",
    "target", "tolerance", "set",       "matmul_precision", "flags",
    "rtol",   "atol",      "max_cycles"};
constexpr size_t kernelOnlyKeys = 5;

/// What `flag` is given in `words`, as `--flag=VALUE` or as `--flag VALUE`.
std::vector<std::string> valuesOf(const std::string &flag,
                                  const std::vector<std::string> &words) {
  std::vector<std::string> values;
  for (size_t i = 0; i < words.size(); ++i)
    if (words[i].starts_with(flag + "="))
      values.push_back(words[i].substr(flag.size() + 1));
    else if (words[i] == flag)
      values.push_back(i + 1 < words.size() ? words[i + 1] : "");
  return values;
}

/// `arguments` are the user's `flags`, with those that the other keys give.
void checkFlags(const std::vector<std::string> &arguments,
                const std::vector<std::string> &flags) {
  for (auto [flag, key] : {std::pair("--target", "target"),
                           {"--matmul-precision", "matmul_precision"}})
    if (!valuesOf(flag, flags).empty())
      throw badInput("flags may not hold {}; use the key {}", flag, key);
  for (const char *flag : {"-o", "--output", "--emit"})
    if (!valuesOf(flag, flags).empty())
      throw badInput("flags may not hold {}, since the program must be run",
                     flag);
  Target checked;
  applyOverrides(checked, valuesOf("--set", arguments), /*compiled=*/false);
}

class SuiteReader : TomlFile {
public:
  explicit SuiteReader(const std::filesystem::path &path)
      : TomlFile(readTomlText(path).text(), path, "suites", suiteFormat),
        folder(path.parent_path()) {}

  std::vector<SuiteEntry> read() {
    std::vector<std::string_view> topKeys = {"format", "kernel"};
    topKeys.insert(topKeys.end(), keys + kernelOnlyKeys, std::end(keys));
    checkKeys(root, topKeys);
    const toml::array *kernels = root.get_as<toml::array>("kernel");
    if (!kernels || !kernels->is_array_of_tables())
      throw badInput("{}: a suite needs at least one [[kernel]]", origin);

    std::vector<SuiteEntry> entries;
    std::set<std::string> names;
    for (const toml::node &node : *kernels) {
      kernel = node.as_table();
      checkKeys(*kernel, keys);
      std::vector<std::string> targets = strings("target");
      if (targets.empty() && find("target"))
        throw badInput("{}: the list of targets is empty",
                       placeOf(*find("target")));
      if (targets.empty())
        targets.emplace_back(defaultTargetName);
      for (const std::string &target : targets) {
        for (SuiteEntry &entry : readEntries(locate(target))) {
          entry.name += targets.size() > 1 ? "@" + target : "";
          if (!names.insert(entry.name).second)
            throw badInput(
                "{}: two kernels are named '{}'; for one kernel on several "
                "targets, give a list as its target",
                placeOf(node), entry.name);
          entries.push_back(entry);
        }
      }
    }
    return entries;
  }

private:
  const toml::node *find(std::string_view key) const {
    return kernel->contains(key) ? kernel->get(key) : root.get(key);
  }

  /// One string, or a list of them.
  std::vector<std::string> strings(std::string_view key) const {
    std::vector<std::string> list;
    auto add = [&](const toml::node &node) {
      if (!node.is_string() ||
          node.as_string()->get().find('\0') != std::string::npos)
        throw badInput("{}: {} must be text", placeOf(node), key);
      list.push_back(node.as_string()->get());
    };
    if (const toml::node *node = find(key); node && node->is_array())
      std::ranges::for_each(*node->as_array(), add);
    else if (node)
      add(*node);
    return list;
  }

  std::string string(std::string_view key,
                     const char *fallback = nullptr) const {
    std::vector<std::string> list = strings(key);
    if (list.size() > 1 || (list.empty() && !fallback))
      throw badInput("{}: the kernel needs one {}", placeOf(*kernel), key);
    return list.empty() ? fallback : list[0];
  }

  double number(std::string_view key, double fallback) const {
    const toml::node *node = find(key);
    double value = node ? node->value_or(-1.0) : fallback;
    if (!(value >= 0))
      throw badInput("{}: {} must be a number, 0 or more", placeOf(*node), key);
    return value;
  }

  double tolerance() const {
    const toml::node *node = find("tolerance");
    std::string text = node ? node->value_or(std::string()) : "1%";
    std::erase(text, ' ');
    double percent = node && node->value<double>() == 0 ? 0 : -1;
    if (text.ends_with('%') &&
        std::from_chars(text.data(), &text.back(), percent).ptr != &text.back())
      percent = -1;
    if (!(percent >= 0))
      throw badInput("{}: tolerance must be a percentage, such as \"1%\"",
                     placeOf(*node));
    return percent / 100;
  }

  int64_t maxCycles() const {
    const toml::node *node = find("max_cycles");
    if (!node)
      return 0;
    // `1e9` is a float in TOML, which `value` converts if it is whole.
    int64_t cycles = node->is_number() ? node->value_or<int64_t>(0) : 0;
    if (cycles < 1)
      throw badInput(
          "{}: max_cycles must be a whole number from 1 up, without quotes",
          placeOf(*node));
    return cycles;
  }

  std::string precision() const {
    std::string name = string("matmul_precision", "default");
    if (name != "default" && name != "high" && name != "highest")
      throw badInput("{}: matmul_precision must be default, high or highest",
                     placeOf(*find("matmul_precision")));
    return name;
  }

  /// The suite's, and the kernel's in place of those with the same keys.
  std::map<std::string, double> mergedSettings() const {
    std::map<std::string, double> merged;
    for (const toml::table *table : {kernel, &root}) {
      const toml::node *node = table->get("set");
      if (node && !node->is_table())
        throw badInput("{}: set must be a table of settings and their numbers",
                       placeOf(*node));
      if (node)
        merged.merge(readSettings(*node->as_table()));
    }
    return merged;
  }

  /// The user's `flags`, and then those for the target and its settings.
  std::vector<std::string>
  argumentsFor(const std::string &target,
               const std::vector<std::string> &flags) const {
    std::vector<std::string> arguments = flags;
    arguments.push_back("--target=" + target);
    for (const auto &[key, value] : mergedSettings())
      arguments.push_back(fmt::format("--set={}={}", key, value));
    if (!flags.empty())
      at(placeOf(*find("flags")), [&] { checkFlags(arguments, flags); });
    return arguments;
  }

  /// A target file is looked for beside the suite.
  std::string locate(const std::string &target) const {
    std::error_code ignored;
    bool isFile = target.ends_with(".toml") ||
                  (!targetFileOf(target).empty() &&
                   is_regular_file(folder / target, ignored));
    std::string located = isFile ? (folder / target).string() : target;
    at(placeOf(find("target") ? *find("target") : *kernel),
       [&] { loadTarget(located); });
    return located;
  }

  std::vector<SuiteEntry> readEntries(const std::string &target) const {
    return kernel->contains("llm") ? readLanguageModel(target)
                                   : std::vector{readKernel(target)};
  }

  /// The suite's own flags are for tpuc, so only those of the table count.
  std::vector<SuiteEntry> readLanguageModel(const std::string &target) const {
    for (const char *key : {"model", "inputs", "expected", "matmul_precision",
                            "rtol", "atol", "max_cycles"})
      if (kernel->contains(key))
        throw badInput("{}: a kernel with llm takes no {}", placeOf(*find(key)),
                       key);
    std::vector<std::string> flags;
    if (kernel->contains("flags"))
      flags = strings("flags");
    for (const char *flag :
         {"--serve", "--rate", "--search", "--json", "--html", "--trace"})
      if (!valuesOf(flag, flags).empty())
        throw badInput(
            "{}: flags may not hold {}, since the gate times single steps",
            placeOf(*find("flags")), flag);

    std::string given = string("llm");
    std::error_code ignored;
    bool isLocal = given.ends_with(".json") || exists(folder / given, ignored);
    SuiteEntry entry = {.model = isLocal ? folder / given
                                         : std::filesystem::path(given),
                        .arguments = argumentsFor(target, flags),
                        .tolerance = tolerance()};
    entry.files = {
        {"the model of " + string("name"), is_directory(entry.model, ignored)
                                               ? entry.model / "config.json"
                                               : entry.model},
        {"the target file of " + string("name"), targetFileOf(target)}};
    std::vector<SuiteEntry> entries;
    for (const char *phase : std::ranges::count(flags, "--train") > 0
                                 ? std::vector{"train"}
                                 : std::vector{"prefill", "decode"}) {
      entries.push_back(entry);
      entries.back().name = string("name") + "/" + phase;
      entries.back().phase = phase;
    }
    return entries;
  }

  SuiteEntry readKernel(const std::string &target) const {
    SuiteEntry entry = {string("name"), folder / string("model")};
    entry.arguments = argumentsFor(target, strings("flags"));
    entry.arguments.push_back("--matmul-precision=" + precision());
    for (const std::string &path : valuesOf("--weights", strings("flags")))
      entry.files.push_back({"the weights of " + entry.name, path});
    entry.tolerance = tolerance();
    for (const std::string &text : strings("inputs")) {
      InputArgument input = InputArgument::parse(text);
      entry.inputs.push_back({input.name, folder / input.path});
      entry.files.push_back({"an input of " + entry.name, folder / input.path});
    }
    if (kernel->contains("expected"))
      entry.expected = folder / string("expected");
    entry.rtol = number("rtol", 1e-2);
    entry.atol = number("atol", 0);
    entry.maxCycles = maxCycles();
    entry.files.insert(
        entry.files.end(),
        {{"the model of " + entry.name, entry.model},
         {"the target file of " + entry.name, targetFileOf(target)},
         {"the expected outputs of " + entry.name, entry.expected}});
    return entry;
  }

  std::filesystem::path folder;
  const toml::table *kernel = nullptr;
};

} // namespace

std::vector<SuiteEntry> readSuite(const std::filesystem::path &path) {
  return SuiteReader(path).read();
}

} // namespace tpusim
