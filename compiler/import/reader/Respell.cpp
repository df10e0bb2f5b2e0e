#include "compiler/import/reader/Respell.h"

#include "llvm/ADT/StringExtras.h"

namespace tpuc {
namespace {

/// Takes a string literal, a comment, or else one character.
StringRef takeToken(StringRef &text) {
  size_t length = 1;
  if (text.starts_with("//")) {
    length = text.find('\n');
  } else if (text.starts_with("\"")) {
    while (length < text.size() && text[length] != '"')
      length += text[length] == '\\' ? 2 : 1;
    ++length;
  }
  StringRef token = text.take_front(length);
  text = text.substr(length);
  return token;
}

/// Takes a group in brackets, with the blanks before it. Takes nothing, and
/// returns "", unless the text goes on with `open` and the group is closed.
StringRef takeGroup(StringRef &text, char open, char close) {
  StringRef rest = text.ltrim();
  if (!rest.starts_with(open))
    return "";
  for (int64_t depth = 0; !rest.empty();) {
    char first = takeToken(rest).front();
    depth += (first == open) - (first == close);
    if (depth == 0)
      return std::exchange(text, rest).drop_back(rest.size());
  }
  return "";
}

/// `rest` follows the values of a constant. Returns the constant's number of
/// elements if its type is a tensor of i1, and otherwise 0.
size_t countBools(StringRef rest) {
  for (StringRef word : {">", ":", "tensor<"})
    if (!(rest = rest.ltrim()).consume_front(word))
      return 0;
  size_t count = 1;
  for (size_t extent = 0; !rest.consumeInteger(10, extent);
       rest.consume_front("x"))
    count = llvm::SaturatingMultiply(count, extent);
  return rest.starts_with("i1>") ? count : 0;
}

/// Repacks a hexadecimal constant of bools from a byte to a bit for each
/// element, and returns any other string unchanged. `literal` includes its
/// quotes, and `rest` is the text after it.
std::string packedIfBools(StringRef literal, StringRef rest) {
  StringRef digits = literal.drop_back();
  size_t count = digits.consume_front("\"0x") ? countBools(rest) : 0;
  std::string bytes;
  if (count < 2 || digits.size() != 2 * count ||
      !llvm::tryGetFromHex(digits, bytes))
    return literal.str();
  SmallVector<uint8_t> bits(llvm::divideCeil(count, 8));
  for (auto [i, byte] : llvm::enumerate(bytes))
    bits[i / 8] |= (byte != 0) << (i % 8);
  return "\"0x" + llvm::toHex(bits) + '"';
}

void append(std::string &out, StringRef text);

/// `rest` follows the name of an op in generic syntax. This turns
/// `(operands) <{a}> (regions) {b}` into `(operands) (regions) {a, b}`.
void moveProperties(std::string &out, StringRef &rest) {
  StringRef after = rest, operands = takeGroup(after, '(', ')');
  if (operands.empty() || !(after = after.ltrim(" \t")).consume_front("<"))
    return;
  StringRef properties = takeGroup(after, '{', '}');
  if (properties.empty() || !after.consume_front(">"))
    return;
  StringRef regions = takeGroup(after, '(', ')');
  StringRef others = takeGroup(after, '{', '}');
  auto inside = [](StringRef group) {
    return group.split('{').second.rsplit('}').first;
  };
  out += operands;
  append(out, regions);
  out += others.take_until([](char c) { return c == '{'; });
  out += '{';
  append(out, inside(properties));
  if (!inside(properties).trim().empty() && !inside(others).trim().empty())
    out += ", ";
  append(out, inside(others));
  out += '}';
  rest = after;
}

void append(std::string &out, StringRef text) {
  while (!text.empty()) {
    StringRef token = takeToken(text);
    if (token.starts_with("\"0x"))
      out += packedIfBools(token, text);
    else
      out += token;
    if (token.starts_with("\"stablehlo.") || token.starts_with("\"chlo."))
      moveProperties(out, text);
  }
}

} // namespace

std::string respell(StringRef text) {
  if (text.starts_with("ML\xefR"))
    return text.str();
  std::string out;
  out.reserve(text.size());
  append(out, text);
  return out;
}

} // namespace tpuc
