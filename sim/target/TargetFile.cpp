#include "sim/target/TargetFile.h"

#include "sim/support/Errors.h"
#include "sim/target/TargetSettings.h"
#include "sim/target/TomlFile.h"

#include <sstream>

namespace tpusim {
namespace {

constexpr int64_t targetFormat = 1;
constexpr std::string_view provenanceMarks[] = {"published", "derived",
                                                "fitted", "assumed"};

constexpr std::string_view otherKeys[] = {"format", "name", "base",
                                          "provenance"};

struct Preset {
  std::string_view name;
  std::string_view toml;
};

constexpr Preset presets[] = {
#include "sim/target/Presets.inc"
};

class TargetReader : TomlFile {
public:
  TargetReader(std::string_view text, std::string_view origin)
      : TomlFile(text, std::string(origin), "target files", targetFormat) {
    // It is more likely what a failed command left than a choice of chip.
    if (root.empty())
      throw badInput("{}: the target file is empty; give it a base, such as "
                     "base = \"{}\", or settings",
                     origin, defaultTargetName);
  }

  Target readBase() const {
    std::string base = readString("base", defaultTargetName);
    for (const Preset &preset : presets)
      if (preset.name == base)
        return TargetReader(preset.toml, base).readOnto({});
    throw badInput("{}: base '{}' is not one of {}", placeOf(*root.get("base")),
                   base, fmt::join(presetNames(), ", "));
  }

  Target readOnto(Target target) const {
    target.name =
        readString("name", std::filesystem::path(origin).stem().string());
    for (const auto &[key, value] : readSettings(root, otherKeys))
      findSetting(key).set(target, value);
    if (const toml::node *marks = root.get("provenance"))
      at(placeOf(*marks), [&] { readProvenance(target, *marks); });
    return target;
  }

private:
  std::string readString(std::string_view key,
                         std::string_view fallback) const {
    const toml::node *node = root.get(key);
    if (node && !node->is_string())
      throw badInput("{}: {} must be a string", placeOf(*node), key);
    return node ? node->as_string()->get() : std::string(fallback);
  }

  static void readProvenance(Target &target, const toml::node &marks) {
    auto malformed = [] {
      return badInput("provenance must hold lists of keys, named {}",
                      fmt::join(provenanceMarks, ", "));
    };
    if (!marks.is_table())
      throw malformed();
    target.provenance.clear();
    for (auto &&[mark, keys] : *marks.as_table()) {
      if (!keys.is_array() ||
          std::ranges::count(provenanceMarks, mark.str()) == 0)
        throw malformed();
      for (const toml::node &key : *keys.as_array())
        target.provenance[std::string(
            findSetting(key.value_or(std::string())).key)] = mark.str();
    }
  }
};

} // namespace

std::vector<std::string_view> presetNames() {
  std::vector<std::string_view> names;
  for (const Preset &preset : presets)
    names.push_back(preset.name);
  return names;
}

std::filesystem::path targetFileOf(std::string_view nameOrPath) {
  return std::ranges::count(presetNames(), nameOrPath) > 0 ? "" : nameOrPath;
}

Target parseTarget(std::string_view toml, std::string_view origin) {
  TargetReader reader(toml, origin);
  return reader.readOnto(reader.readBase());
}

Target loadTarget(std::string_view nameOrPath) {
  for (const Preset &preset : presets)
    if (preset.name == nameOrPath)
      return TargetReader(preset.toml, preset.name).readOnto({});
  std::error_code ignored;
  if (!nameOrPath.ends_with(".toml") &&
      !std::filesystem::exists(nameOrPath, ignored))
    throw badInput("unknown target '{}': give one of {}, or a .toml file{}",
                   nameOrPath, fmt::join(presetNames(), ", "),
                   suggestion(nameOrPath, presetNames()));
  return parseTarget(readTomlText(nameOrPath).text(), nameOrPath);
}

static std::string spellString(const std::string &text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text),
                              toml::format_flags::none);
  return out.str();
}

std::string printTargetBriefly(const Target &target) {
  bool isPreset = std::ranges::count(presetNames(), target.name) > 0;
  Target base = loadTarget(isPreset ? target.name : defaultTargetName);
  std::string text = fmt::format("name = {}\nbase = '{}'\n",
                                 spellString(target.name), base.name);
  for (const Setting &setting : settings())
    if (setting.get(target) != setting.get(base))
      text += fmt::format("{} = {}\n", setting.key, setting.get(target));
  return text;
}

std::string printTarget(const Target &target) {
  std::string text = fmt::format("format = {}\nname = {}\n", targetFormat,
                                 spellString(target.name));

  std::string_view openTable;
  for (const Setting &setting : settings()) {
    size_t dot = setting.key.find('.');
    if (dot != std::string_view::npos &&
        setting.key.substr(0, dot) != openTable) {
      openTable = setting.key.substr(0, dot);
      text += fmt::format("\n[{}]\n", openTable);
    }
    text += fmt::format("{} = {}\n", setting.key.substr(dot + 1),
                        setting.get(target));
  }

  text += "\n[provenance]\n";
  for (std::string_view mark : provenanceMarks) {
    std::string keys;
    for (const auto &[key, keyMark] : target.provenance)
      if (keyMark == mark)
        keys += fmt::format("  \"{}\",\n", key);
    if (!keys.empty())
      text += fmt::format("{} = [\n{}]\n", mark, keys);
  }
  return text;
}

} // namespace tpusim
