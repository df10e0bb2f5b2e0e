#include "sim/assembly/AssemblyLexer.h"

#include "sim/support/Errors.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace tpusim {

static bool isWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         (c >= '0' && c <= '9') || c == '_' || c == '.';
}

void AssemblyLexer::skipBlanks() {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  if (text.starts_with(';') || text.starts_with('#') || text.starts_with("//"))
    text.remove_prefix(std::min(text.find('\n'), text.size()));
}

bool AssemblyLexer::nextStatement() {
  while (peek('\n')) {
    text.remove_prefix(1);
    ++currentLine;
  }
  return !text.empty();
}

bool AssemblyLexer::atStatementEnd() { return peek('\n') || text.empty(); }

bool AssemblyLexer::peek(char symbol) {
  skipBlanks();
  return text.starts_with(symbol);
}

bool AssemblyLexer::accept(char symbol) {
  if (!peek(symbol))
    return false;
  text.remove_prefix(1);
  if (symbol == ',')
    nextStatement();
  return true;
}

void AssemblyLexer::take(char symbol) {
  if (!accept(symbol))
    expected(fmt::format("'{}'", symbol));
}

void AssemblyLexer::expected(std::string_view what) {
  if (atStatementEnd())
    throw badInput("expected {} before the end of the line", what);
  std::string_view rest = text.substr(0, text.find_first_of("\r\n"));
  throw badInput("expected {} at {}", what, spellName(rest.substr(0, 24)));
}

std::string_view AssemblyLexer::peekWord() {
  skipBlanks();
  return {text.begin(), std::ranges::find_if_not(text, isWordCharacter)};
}

std::string_view AssemblyLexer::takeWord(std::string_view what) {
  std::string_view word = peekWord();
  if (word.empty())
    expected(what);
  text.remove_prefix(word.size());
  return word;
}

std::string_view AssemblyLexer::acceptWordBefore(char symbol) {
  AssemblyLexer ahead = *this;
  std::string_view word = ahead.peekWord();
  ahead.text.remove_prefix(word.size());
  if (word.empty() || !ahead.accept(symbol))
    return {};
  *this = ahead;
  return word;
}

std::string AssemblyLexer::takeName(std::string_view what) {
  if (!accept('"'))
    return std::string(takeWord(what));
  std::string name;
  while (!text.starts_with('"')) {
    if (text.empty() || text.starts_with('\n'))
      expected("a closing quote");
    size_t length = 1;
    auto byte = static_cast<uint8_t>(text[0]);
    if (text.starts_with("\\x") && text.size() >= 4 &&
        std::from_chars(&text[2], &text[2] + 2, byte, 16).ptr == &text[2] + 2) {
      length = 4;
    } else if (text.starts_with("\\\"") || text.starts_with("\\\\")) {
      byte = text[1];
      length = 2;
    }
    name += static_cast<char>(byte);
    text.remove_prefix(length);
  }
  text.remove_prefix(1);
  return name;
}

int64_t AssemblyLexer::takeInteger() {
  AssemblyLexer ahead = *this;
  bool negative = ahead.accept('-');
  std::string_view digits = ahead.peekWord();
  ahead.text.remove_prefix(digits.size());
  int base = digits.starts_with("0x") ? 16 : 10;
  digits.remove_prefix(base == 16 ? 2 : 0);
  uint64_t magnitude = 0;
  auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), magnitude, base);
  if (error != std::errc() || end != digits.end() ||
      (negative && magnitude > 1ULL << 63))
    expected("a 64-bit integer");
  *this = ahead;
  return static_cast<int64_t>(negative ? -magnitude : magnitude);
}

uint32_t AssemblyLexer::takeFloatBits() {
  if (peekWord().starts_with("0x"))
    return static_cast<uint32_t>(takeInteger());
  float value = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc())
    expected("an f32 number");
  text = {end, text.end()};
  return std::bit_cast<uint32_t>(value);
}

void AssemblyLexer::skipOperand() {
  for (int depth = 0; !atStatementEnd() && (depth > 0 || !peek(','));) {
    depth += peek('[') - peek(']');
    if (peek('"'))
      takeName("a name");
    else
      accept(text.front());
  }
}

std::string spellName(std::string_view name) {
  if (!name.empty() && std::ranges::all_of(name, isWordCharacter))
    return std::string(name);
  std::string quoted = "\"";
  for (char c : name) {
    auto byte = static_cast<uint8_t>(c);
    if (byte < ' ' || byte == 0x7f)
      quoted += fmt::format("\\x{:02x}", byte);
    else if (c == '"' || c == '\\')
      quoted += {'\\', c};
    else
      quoted += c;
  }
  return quoted + '"';
}

} // namespace tpusim
