#include "sim/target/TomlFile.h"

#include "sim/support/Errors.h"
#include "sim/target/TargetSettings.h"

#include <algorithm>

namespace tpusim {

static constexpr size_t maxMib = 16;
/// This limits how deeply dotted keys can nest.
static constexpr ptrdiff_t maxDotsInLine = 1000;

static void checkLimits(std::string_view text, std::string_view origin) {
  if (text.size() > maxMib << 20)
    throw badInput("{}: a TOML file may have at most {} MiB", origin, maxMib);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw badInput("{}:1: the file is UTF-16; save it as UTF-8", origin);
  for (size_t line = 1; !text.empty(); ++line) {
    std::string_view own = text.substr(0, text.find('\n'));
    if (std::ranges::count(own, '.') > maxDotsInLine)
      throw badInput("{}:{}: a line may have at most {} dots", origin, line,
                     maxDotsInLine);
    text.remove_prefix(std::min(own.size() + 1, text.size()));
  }
}

SharedBytes readTomlText(const std::filesystem::path &path) {
  return readFile(path, maxMib, "a TOML file");
}

TomlFile::TomlFile(std::string_view text, std::string name,
                   std::string_view what, int64_t newestFormat)
    : origin(std::move(name)) {
  checkLimits(text, origin);
  try {
    root = toml::parse(text);
  } catch (const toml::parse_error &error) {
    throw badInput("{}:{}: {}", origin, error.source().begin.line,
                   error.description());
  }
  const toml::node *given = root.get("format");
  if (given && !given->is_number())
    throw badInput("{}: format must be a number, without quotes",
                   placeOf(*given));
  if (given)
    format = given->value<int64_t>().value_or(0);
  if (format < 1 || format > newestFormat)
    throw badInput("{}: this tpusim reads {} of format {}; a later format "
                   "needs a newer tpusim",
                   placeOf(*given), what, newestFormat);
}

std::string TomlFile::placeOf(const toml::node &node) const {
  return fmt::format("{}:{}", origin, node.source().begin.line);
}

void TomlFile::checkKeys(const toml::table &table,
                         std::span<const std::string_view> known) const {
  for (auto &&[key, node] : table)
    if (std::ranges::count(known, key.str()) == 0)
      throw badInput("{}: unknown key '{}'{}", placeOf(node), key.str(),
                     suggestion(key.str(), known));
}

/// Lists the values and the empty tables under `node`, with their dotted keys.
static void
collectLeaves(const toml::node &node, const std::string &key,
              std::vector<std::pair<std::string, const toml::node *>> &leaves) {
  const toml::table *table = node.as_table();
  if (!table || table->empty()) {
    leaves.emplace_back(key, &node);
    return;
  }
  for (auto &&[inner, child] : *table)
    collectLeaves(child, fmt::format("{}.{}", key, inner.str()), leaves);
}

static bool isGroupOfSettings(const std::string &key) {
  return std::ranges::any_of(settings(), [&](const Setting &setting) {
    return setting.key.starts_with(key + ".");
  });
}

std::map<std::string, double>
TomlFile::readSettings(const toml::table &table,
                       std::span<const std::string_view> others) const {
  std::vector<std::pair<std::string, const toml::node *>> leaves;
  for (auto &&[key, node] : table)
    if (std::ranges::count(others, key.str()) == 0)
      collectLeaves(node, std::string(key.str()), leaves);

  std::map<std::string, double> values;
  for (const auto &[key, node] : leaves) {
    if (node->is_table() && isGroupOfSettings(key))
      continue;
    at(placeOf(*node), [&] {
      const Setting &setting = findSetting(key, others);
      std::optional<double> value = node->value<double>();
      if (!value)
        throw badInput("{} must be a number{}", key,
                       node->is_string() ? ", without quotes" : "");
      Target checked;
      setting.set(checked, *value);
      // TOML takes `"hbm.gib"` and `hbm.gib` for two keys.
      if (double first = values.emplace(key, *value).first->second;
          first != *value)
        throw badInput("{} is set to both {} and {}", key, first, *value);
    });
  }
  return values;
}

} // namespace tpusim
