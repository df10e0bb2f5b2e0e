#include "sim/support/Text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace tpusim {

std::string quoteJson(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false,
                                   nlohmann::json::error_handler_t::replace);
}

std::string printable(std::string_view text) {
  auto valid = nlohmann::json::parse(quoteJson(text)).get<std::string>();
  std::string result;
  for (size_t i = 0; i < valid.size(); ++i) {
    auto byte = static_cast<uint8_t>(valid[i]);
    bool isC1Control =
        byte == 0xc2 && static_cast<uint8_t>(valid[i + 1]) < 0xa0;
    if (isC1Control)
      byte = valid[++i];
    if (isC1Control || byte < ' ' || byte == 0x7f)
      result += fmt::format("\\x{:02x}", byte);
    else
      result += valid[i];
    // These two code points are not characters, and XML forbids them.
    if (result.ends_with("\uFFFE") || result.ends_with("\uFFFF"))
      result.replace(result.size() - 3, 3,
                     result.ends_with("\uFFFE") ? "\\ufffe" : "\\uffff");
  }
  return result;
}

static std::string escapeAsEntities(std::string_view text,
                                    std::string_view special) {
  std::string result;
  for (char c : printable(text))
    result += special.find(c) == std::string_view::npos
                  ? std::string(1, c)
                  : fmt::format("&#{};", static_cast<int>(c));
  return result;
}

std::string escapeXml(std::string_view text) {
  return escapeAsEntities(text, "<>&\"'");
}

std::string escapeMarkdown(std::string_view text) {
  std::string result;
  std::string escaped = escapeAsEntities(text, "<>&|`*[]\\~$@");
  for (size_t i = 0; i < escaped.size(); ++i) {
    // Within a word an underscore means nothing, and names are full of them.
    bool insideWord = i > 0 &&
                      std::isalnum(static_cast<uint8_t>(escaped[i - 1])) &&
                      std::isalnum(static_cast<uint8_t>(escaped[i + 1]));
    result +=
        escaped[i] == '_' && !insideWord ? "\\_" : std::string(1, escaped[i]);
  }
  return result;
}

std::string groupDigits(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3)
    digits.insert(at, ",");
  return digits;
}

std::string spellBytes(int64_t bytes) {
  auto value = static_cast<double>(bytes);
  for (const char *unit : {"B", "KiB", "MiB"}) {
    if (value < 1024)
      return fmt::format("{:.4g} {}", value, unit);
    value /= 1024;
  }
  return fmt::format("{:.4g} GiB", value);
}

} // namespace tpusim
