#include "sim/arch/TomlFile.h"

#include "sim/arch/Errors.h"

#include <algorithm>

namespace tpusim {

static constexpr size_t maxBytes = 16 << 20;
/// Which bounds how deeply dotted keys can nest.
static constexpr ptrdiff_t maxDotsInLine = 1000;

static void checkLimits(std::string_view text, std::string_view origin) {
  if (text.size() > maxBytes)
    throw badInput("{}: a TOML file may have at most {} MiB", origin,
                   maxBytes >> 20);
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

TomlFile::TomlFile(std::string_view text, std::string name,
                   std::string_view what, int64_t format)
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
  if (given && given->value<int64_t>() != format)
    throw badInput("{}: this tpusim reads {} of format {}; a later format "
                   "needs a newer tpusim",
                   placeOf(*given), what, format);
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

void TomlFile::forEachNumber(
    const toml::node &node, const std::string &key,
    const std::function<void(const std::string &, std::optional<double>)>
        &visit) const {
  const toml::table *table = node.as_table();
  if (!table)
    return at(placeOf(node), [&] { visit(key, node.value<double>()); });
  for (auto &&[inner, child] : *table)
    forEachNumber(child,
                  (key.empty() ? "" : key + ".") + std::string(inner.str()),
                  visit);
}

} // namespace tpusim
