#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tpusim {

/// Takes tokens from one statement of assembly. Every `take` throws if what
/// comes next is something else.
class AssemblyLexer {
public:
  explicit AssemblyLexer(std::string_view text) : text(text) {}

  /// Moves past blank lines and comments; false at the end of the text.
  bool nextStatement();
  bool atStatementEnd();
  int line() const { return currentLine; }

  bool peek(char symbol);
  /// A comma carries its statement on to the next line.
  bool accept(char symbol);
  void take(char symbol);

  /// The word that comes next, or "": letters, digits, `_` and `.`.
  std::string_view peekWord();
  std::string_view takeWord(std::string_view what);
  /// Takes a word and `symbol` if both come next, and returns the word.
  std::string_view acceptWordBefore(char symbol);
  /// A word, or any text in double quotes with `\"`, `\\` and `\xHH`.
  std::string takeName(std::string_view what);
  /// Decimal or 0x hexadecimal.
  int64_t takeInteger();
  /// The bits of a decimal float, `inf` or `nan`; 0x gives the bits themselves.
  uint32_t takeFloatBits();

  /// Moves to the next comma outside brackets and quotes, or the line's end.
  void skipOperand();

  [[noreturn]] void expected(std::string_view what);

private:
  void skipBlanks();

  std::string_view text;
  int currentLine = 1;
};

/// Writes `name` as `takeName` reads it.
std::string spellName(std::string_view name);

} // namespace tpusim
