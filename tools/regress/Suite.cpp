#include "tools/regress/Suite.h"

#include "sim/arch/Errors.h"
#include "sim/arch/Files.h"
#include "sim/arch/TargetFile.h"
#include "sim/arch/TargetSettings.h"
#include "sim/arch/TomlFile.h"

#include <charconv>

namespace tpusim {
namespace {

constexpr int64_t suiteFormat = 1;

/// The first are for one kernel; the rest may also be the suite's defaults.
constexpr std::string_view keys[] = {
    "name",   "model",     "inputs", "expected",
    "target", "tolerance", "set",    "matmul_precision",
    "flags",  "rtol",      "atol"};
constexpr size_t kernelOnlyKeys = 4;

class SuiteReader : TomlFile {
public:
  explicit SuiteReader(const std::filesystem::path &path)
      : TomlFile(readFile(path).text(), path, "suites", suiteFormat),
        folder(path.parent_path()) {}

  std::vector<SuiteEntry> read() {
    std::vector<std::string_view> topKeys = {"format", "kernel"};
    topKeys.insert(topKeys.end(), keys + kernelOnlyKeys, std::end(keys));
    checkKeys(root, topKeys);
    const toml::array *kernels = root.get_as<toml::array>("kernel");
    if (!kernels || !kernels->is_array_of_tables())
      throw badInput("{}: a suite needs at least one [[kernel]]", origin);

    std::vector<SuiteEntry> entries;
    for (const toml::node &node : *kernels) {
      kernel = node.as_table();
      checkKeys(*kernel, keys);
      std::vector<std::string> targets = strings("target");
      if (targets.empty())
        targets.emplace_back(defaultTargetName);
      for (const std::string &target : targets) {
        SuiteEntry entry = readEntry(target);
        entry.name += targets.size() > 1 ? "@" + target : "";
        if (std::ranges::count(entries, entry.name, &SuiteEntry::name) > 0)
          throw badInput(
              "{}: two kernels are named '{}'; for one kernel on several "
              "targets, give a list as its target",
              placeOf(node), entry.name);
        entries.push_back(entry);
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
      if (!node.is_string())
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

  void addSettings(const toml::node &node,
                   std::vector<std::string> &arguments) const {
    forEachNumber(
        node, "", [&](const std::string &key, std::optional<double> value) {
          if (key.empty() || !value)
            throw badInput("set must be a table of settings and their numbers");
          Target checked;
          findSetting(key).set(checked, *value);
          arguments.push_back(fmt::format("--set={}={}", key, *value));
        });
  }

  SuiteEntry readEntry(const std::string &target) const {
    bool isPreset = std::ranges::count(presetNames(), target) > 0;
    std::string located = isPreset || !target.ends_with(".toml")
                              ? target
                              : (folder / target).string();
    at(placeOf(find("target") ? *find("target") : *kernel),
       [&] { loadTarget(located); });

    SuiteEntry entry = {string("name"), folder / string("model"),
                        strings("flags"), tolerance()};
    std::vector<std::string> &arguments = entry.compilerArguments;
    arguments.push_back("--target=" + located);
    arguments.push_back("--matmul-precision=" +
                        string("matmul_precision", "default"));
    for (const toml::table *table : {&root, kernel})
      if (const toml::node *settings = table->get("set"))
        addSettings(*settings, arguments);

    for (const std::string &input : strings("inputs")) {
      size_t file = input.ends_with(".npy") ? input.find('=') + 1 : 0;
      entry.inputs.push_back(input.substr(0, file) +
                             (folder / input.substr(file)).string());
    }
    if (kernel->contains("expected"))
      entry.expected = folder / string("expected");
    entry.rtol = number("rtol", 1e-2);
    entry.atol = number("atol", 0);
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
