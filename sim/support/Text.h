#pragma once

/// Names come from users' models. These functions escape them, so that they
/// stay plain text in a terminal, a page or a table.

#include <cstdint>
#include <string>
#include <string_view>

namespace tpusim {

/// Control characters become `\xHH`, and bytes that are not UTF-8 become
/// U+FFFD.
std::string printable(std::string_view text);
std::string escapeXml(std::string_view text);
/// The result is safe in a paragraph or a table cell.
std::string escapeMarkdown(std::string_view text);
/// The result includes the quotation marks.
std::string quoteJson(std::string_view text);

/// As in "1,234,567".
std::string groupDigits(int64_t number);
/// As in "1.5 MiB".
std::string spellBytes(int64_t bytes);

} // namespace tpusim
