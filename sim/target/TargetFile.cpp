/// Chips are described in two places, which are both compiled in. presets/ has
/// today's figures, which a refit changes. formats/N/ is a frozen copy of that
/// folder, from which a target file of format N takes what it leaves out. So no
/// change to a preset can change the meaning of a stored target.

#include "sim/target/TargetFile.h"

#include "sim/support/Errors.h"
#include "sim/target/TargetSettings.h"
#include "sim/target/TomlFile.h"

#include <sstream>

namespace tpusim {
namespace {

constexpr int64_t newestFormat = 1;
/// The base of a file that names none. Unlike the default target, it is frozen.
constexpr std::string_view defaultBase = "tpu-v6e";
constexpr std::string_view provenanceMarks[] = {"published", "derived",
                                                "fitted", "assumed"};

constexpr std::string_view otherKeys[] = {"format", "name", "base",
                                          "provenance"};

struct BuiltInFile {
  std::string_view folder, name, toml;
};

constexpr BuiltInFile builtInFiles[] = {
#include "sim/target/BuiltInFiles.inc"
};
constexpr std::string_view presetFolder = "presets";
/// Each folder has a file of this name, with the settings that its chips share.
constexpr std::string_view sharedName = "shared";

std::string frozenFolderOf(int64_t format) {
  return fmt::format("formats/{}", format);
}

std::vector<std::string_view> chipsIn(std::string_view folder) {
  std::vector<std::string_view> names;
  for (const BuiltInFile &file : builtInFiles)
    if (file.folder == folder && file.name != sharedName)
      names.push_back(file.name);
  return names;
}

class TargetReader : public TomlFile {
public:
  TargetReader(std::string_view text, std::string_view origin)
      : TomlFile(text, std::string(origin), "target files", newestFormat) {
    // An empty file was more likely left by a failed command than meant.
    if (root.empty())
      throw badInput("{}: the target file is empty; give it a base, such as "
                     "base = \"{}\", or settings",
                     origin, defaultBase);
  }

  std::string readBaseName() const {
    std::string base = readString("base", defaultBase);
    std::vector<std::string_view> chips = chipsIn(frozenFolderOf(format));
    if (std::ranges::count(chips, base) == 0)
      throw badInput("{}: base '{}' is not one of {}",
                     placeOf(*root.get("base")), base, fmt::join(chips, ", "));
    return base;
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

/// Reads the folder's shared file, and the chip's own on top of it. Together
/// they must give every setting. A value without a mark counts as assumed.
Target readBuiltIn(std::string_view folder, std::string_view chip) {
  Target target;
  std::map<std::string, double> given;
  for (std::string_view name : {sharedName, chip})
    for (const BuiltInFile &file : builtInFiles)
      if (file.folder == folder && file.name == name) {
        TargetReader reader(file.toml, fmt::format("{}/{}.toml", folder, name));
        target = reader.readOnto(std::move(target));
        given.merge(reader.readSettings(reader.root, otherKeys));
      }
  for (const Setting &setting : settings()) {
    target.provenance.emplace(setting.key, "assumed");
    if (!given.contains(std::string(setting.key)))
      throw badInput("sim/target/{} gives {} no value for {}", folder, chip,
                     setting.key);
  }
  return target;
}

} // namespace

std::vector<std::string_view> presetNames() { return chipsIn(presetFolder); }

std::filesystem::path targetFileOf(std::string_view nameOrPath) {
  return std::ranges::count(presetNames(), nameOrPath) > 0 ? "" : nameOrPath;
}

Target parseTarget(std::string_view toml, std::string_view origin) {
  TargetReader reader(toml, origin);
  Target base =
      readBuiltIn(frozenFolderOf(reader.format), reader.readBaseName());
  // A file's own provenance table replaces that of its base.
  if (reader.root.contains("provenance"))
    base.provenance.clear();
  return reader.readOnto(std::move(base));
}

Target loadTarget(std::string_view nameOrPath,
                  std::span<const std::string> overrides) {
  bool isPreset = std::ranges::count(presetNames(), nameOrPath) > 0;
  std::error_code ignored;
  if (!isPreset && !nameOrPath.ends_with(".toml") &&
      !std::filesystem::exists(nameOrPath, ignored))
    throw badInput("unknown target '{}': give one of {}, or a .toml file{}",
                   nameOrPath, fmt::join(presetNames(), ", "),
                   suggestion(nameOrPath, presetNames()));
  Target target =
      isPreset ? readBuiltIn(presetFolder, nameOrPath)
               : parseTarget(readTomlText(nameOrPath).text(), nameOrPath);
  applyOverrides(target, overrides, /*compiled=*/false);
  return target;
}

static std::string spellString(const std::string &text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text),
                              toml::format_flags::none);
  return out.str();
}

std::string printTargetBriefly(const Target &target) {
  std::string folder = frozenFolderOf(newestFormat);
  bool isKnown = std::ranges::count(chipsIn(folder), target.name) > 0;
  Target base = readBuiltIn(folder, isKnown ? target.name : defaultBase);
  std::string text =
      fmt::format("format = {}\nname = {}\nbase = '{}'\n", newestFormat,
                  spellString(target.name), base.name);
  for (const Setting &setting : settings())
    if (setting.get(target) != setting.get(base))
      text += fmt::format("{} = {}\n", setting.key, setting.get(target));
  return text;
}

std::string printTarget(const Target &target) {
  std::string text = fmt::format("format = {}\nname = {}\n", newestFormat,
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
