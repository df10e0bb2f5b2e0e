#include "compiler/import/layers/LayerColumns.h"

#include "sim/support/Errors.h"
#include "sim/support/Text.h"

#include <algorithm>
#include <regex>
#include <set>

namespace tpusim {
namespace {

using enum Column;

struct RoleInfo {
  std::string_view name;
  /// Matches the `plainWord` of its headings.
  std::string_view pattern;
};

/// In the order of `Column`. The first that matches a heading is its role.
// clang-format off
constexpr RoleInfo roleInfos[] = {
  {"name", "(layers?|op|operator|operation|node)?name|layers?|num(layer|name|layername)"},
  {"M", "(gemm|dim)?m(dim)?"},
  {"N", "(gemm|dim)?n(dim)?"},
  {"K", "(gemm|dim)?k(dim)?"},
  {"input size", "(ifmap|ifm|input|in|image)size"},
  {"input height", "(ifmap|ifm|input|in|image|i)?(height|h)|(height|h)(in|input)|(ifmap|input)(rows|y)"},
  {"input width", "(ifmap|ifm|input|in|image|i)?(width|w)|(width|w)(in|input)|(ifmap|input)(columns|cols|x)"},
  {"filter size", "(filter|kernel|k)size|kernel"},
  {"filter height", "(filter|filt|kernel|f|k)(height|h|rows|y)"},
  {"filter width", "(filter|filt|kernel|f|k)(width|w|columns|cols|x)"},
  {"stride", "strides?(size)?"},
  {"stride height", "(strides?|s)(height|h|y)|(height|h|vertical|row)strides?"},
  {"stride width", "(strides?|s)(width|w|x)|(width|w|horizontal|column|col)strides?"},
  {"padding", "pad(ding)?s?(size)?"},
  {"padding height", "(pad(ding)?|p)(height|h|y)|(height|h|vertical|row)pad(ding)?"},
  {"padding width", "(pad(ding)?|p)(width|w|x)|(width|w|horizontal|column|col)pad(ding)?"},
  {"dilation", "dilations?(rate)?"},
  {"dilation height", "(dilation|d)(height|h|y)|(height|h|vertical|row)dilation"},
  {"dilation width", "(dilation|d)(width|w|x)|(width|w|horizontal|column|col)dilation"},
  {"output size", "(ofmap|ofm|output|out)size"},
  {"output height", "(ofmap|ofm|output|out|o)(height|h)|(height|h)(out|output)"},
  {"output width", "(ofmap|ofm|output|out|o)(width|w)|(width|w)(out|output)"},
  {"channels", "(num|numof|numberof|n)?(ifmap|input|in)?channels?|(channels|c)(in|input)|c|ci|ic|inc"},
  {"filters", "(num|numof|numberof|noof|n)(filter|kernel)s?|filters|kernels|filtercount|nf|"
              "(num|numof|numberof|n)?(ofmap|output|out)channels?|(channels|c)(out|output)|co|oc|outc"},
  {"groups", "(num|numof|numberof|n)?groups?|groupcount"},
  {"batch", "batch(es|size|count|dim)?|numbatch(es)?|bs"},
  {"type", "(layer|op)?(type|kind)|op|operator|operation"},
  {"sparsity", "sparsity(ratio)?"},
  // Remarks, running numbers, and figures that follow from the sizes or from a run.
  {"note", "(note|comment|remark).*|descriptions?|source|reference|model|network|block|stage|"
           "(layer)?(id|index|no|nr)|layer(num|number)|unnamed[0-9]+|eh|ew|e2|(ifmap|filter|ofmap)offset|"
           "(total|num)?[kmgt]?(macs?|flops?|ops)|(total|num)?(params|parameters)|"
           "(total|compute|stall)?cycles|(run)?time(ms|us|s)?|latency(ms|us|s)?|utilization"},
};
// clang-format on

/// SCALE-Sim's columns, which follow the name.
constexpr Column productOrder[] = {M, N, K};
constexpr Column convolutionOrder[] = {InputHeight, InputWidth, FilterHeight,
                                       FilterWidth, Channels,   Filters,
                                       Stride};

bool isSize(Column role) { return role >= M && role <= Batch; }
bool isPerAxis(Column role) { return role >= Input && role <= OutputWidth; }

/// The role for both axes that a role for one belongs to.
Column bothAxesOf(Column role) {
  int index = static_cast<int>(role);
  return static_cast<Column>(index - (index - static_cast<int>(Input)) % 3);
}

Column roleOfWord(const std::string &word) {
  constexpr size_t longestHeading = 64;
  static const std::vector<std::regex> patterns = [] {
    std::vector<std::regex> all;
    for (const RoleInfo &info : roleInfos)
      all.emplace_back(info.pattern.begin(), info.pattern.end());
    return all;
  }();
  for (size_t role = 0; role < patterns.size() && word.size() <= longestHeading;
       ++role)
    if (std::regex_match(word, patterns[role]))
      return static_cast<Column>(role);
  return Unknown;
}

/// A remark in brackets is ignored, as in "M (rows)", unless it gives the
/// heading a role, as in "Channels (out)". A leading `#` means "number of".
Column roleOfHeading(std::string_view heading) {
  if (heading.empty())
    return Unheaded;
  if (heading == "#")
    return Note;
  std::string_view stem = heading.substr(0, heading.find_first_of("(["));
  bool isMarked = heading.starts_with('#');
  for (std::string_view text : {heading, stem})
    if (Column role = roleOfWord((isMarked ? "num" : "") + plainWord(text));
        role != Unknown)
      return role;
  return Unknown;
}

/// In a table without headings, a row with too few cells for a convolution is a
/// matrix product.
bool isLongEnoughToConvolve(const CsvRow &row) {
  return std::ranges::find(row.cells.begin() + 1, row.cells.end(), "") -
             row.cells.begin() >=
         std::ssize(convolutionOrder);
}

std::span<const Column> orderOf(bool convolves) {
  return convolves ? std::span<const Column>(convolutionOrder) : productOrder;
}

} // namespace

std::string_view nameOf(Column role) {
  return roleInfos[static_cast<size_t>(role)].name;
}

std::string plainWord(std::string_view text) {
  std::string word;
  for (unsigned char c : text)
    if (c >= 0x80 || std::isalnum(c))
      word += static_cast<char>(std::tolower(c));
  return word;
}

int LayerColumns::countSizeHeadings(const CsvRow &row) {
  std::set<Column> found;
  for (const std::string &cell : row.cells)
    found.insert(roleOfHeading(cell));
  return static_cast<int>(std::ranges::count_if(found, isSize));
}

bool LayerColumns::isHeading(std::string_view cell) {
  return roleOfHeading(cell) != Unknown;
}

LayerColumns LayerColumns::ofFirstLayer(const CsvRow &row) {
  LayerColumns columns;
  columns.convolves = isLongEnoughToConvolve(row);
  columns.roles = {Name};
  std::ranges::copy(orderOf(columns.convolves),
                    std::back_inserter(columns.roles));
  return columns;
}

LayerColumns LayerColumns::ofHeader(const CsvRow &header,
                                    std::string_view origin) {
  LayerColumns columns;
  columns.headings = header;
  std::ranges::transform(header.cells, std::back_inserter(columns.roles),
                         roleOfHeading);
  if (columns.has(M) && columns.has(N) && columns.has(K))
    columns.convolves = columns.has(InputHeight) && columns.has(Channels);
  else
    columns.convolves = isLongEnoughToConvolve(header) ||
                        std::ranges::any_of(columns.roles, isPerAxis);
  columns.resolveLetters();
  columns.placeName();
  columns.placeSizesByPosition(origin);
  columns.checkSizes(origin);
  return columns;
}

std::optional<size_t> LayerColumns::find(Column role) const {
  auto found = std::ranges::find(roles, role);
  return found == roles.end() ? std::nullopt
                              : std::optional<size_t>(found - roles.begin());
}

std::optional<size_t> LayerColumns::find(Column both, int axis) const {
  std::optional<size_t> own = find(alongAxis(both, axis));
  return own ? own : find(both);
}

bool LayerColumns::has(Column role) const {
  return find(role) || (isPerAxis(role) && find(bothAxesOf(role)));
}

/// Resolves the single letters that papers use for convolutions: R x S for the
/// filter's size, K or M for the number of filters, and N for the batch.
/// Without an R, S is the stride. These letters are ambiguous, so they are
/// recognized only in combination. A column that does not apply to this kind of
/// layer becomes unknown.
void LayerColumns::resolveLetters() {
  auto headed = [&](std::string_view letter) {
    return std::ranges::find(headings.cells, letter, plainWord) -
           headings.cells.begin();
  };
  auto r = headed("r"), s = headed("s");
  if (convolves && std::max(r, s) < std::ssize(roles) && !has(FilterHeight)) {
    roles[r] = FilterHeight;
    roles[s] = FilterWidth;
  }
  if (convolves && has(FilterHeight)) {
    if (s < std::ssize(roles) && roles[s] == Unknown && !has(StrideHeight))
      roles[s] = Stride;
    if (!has(Filters) && has(K) != has(M))
      roles[*find(has(K) ? K : M)] = Filters;
    if (has(Filters) && !has(Batch) && has(N))
      roles[*find(N)] = Batch;
  }
  // Without a column for the height, "dw" and "pw" are as likely to mean
  // depthwise and pointwise as a width.
  for (auto [width, height] : {std::pair("dw", "dh"), std::pair("pw", "ph")})
    if (headed(width) < std::ssize(roles) &&
        headed(height) == std::ssize(roles))
      roles[headed(width)] = Unknown;
  for (Column &role : roles)
    if (isSize(role) && role != Batch && convolves == (role <= K))
      role = Unknown;
}

/// Finds the column of the layers' names. If several headings fit, the first is
/// used. If none does, it is the first column, unless that holds a size, a type
/// or a sparsity.
void LayerColumns::placeName() {
  // Beside a name, "Layers" is most likely a count of repeats.
  if (std::ranges::count(roles, Name) > 1)
    for (size_t column = 0; column < roles.size(); ++column)
      if (plainWord(headings.cells[column]) == "layers")
        roles[column] = Unknown;
  size_t name = find(Name).value_or(0);
  std::ranges::replace(roles, Name, Note);
  if (!isSize(roles[name]) && roles[name] != Kind && roles[name] != Sparsity)
    roles[name] = Name;
}

/// SCALE-Sim's own tables have mistakes in their headings, such as "IFMAP
/// Width" twice. So if all other columns are in SCALE-Sim's order, a size that
/// no heading names is taken from its usual column, unless that column has
/// another role.
void LayerColumns::placeSizesByPosition(std::string_view origin) {
  std::span<const Column> order = orderOf(convolves);
  // The stride is optional, so a missing stride alone is no reason to guess.
  if (roles.front() != Name || std::ranges::all_of(order, [&](Column role) {
        return role == Stride || has(role);
      }))
    return;
  std::vector<size_t> guessed;
  for (size_t column = 1; column <= order.size() && column < roles.size();
       ++column) {
    Column role = roles[column], expected = order[column - 1];
    if (role == expected || (expected == Stride && role == StrideHeight))
      continue;
    bool saysNothing = role >= Unknown ||
                       (isSize(role) && std::ranges::count(roles, role) > 1);
    if (!saysNothing || has(expected))
      return;
    guessed.push_back(column);
  }
  bool namesOthers = std::ranges::any_of(roles, isSize);
  for (size_t column : guessed) {
    roles[column] = order[column - 1];
    if (namesOthers)
      guesses.push_back(fmt::format(
          "{}:{}: column {} ('{}') is read as {}, which SCALE-Sim has there",
          origin, headings.line, column + 1, printable(headings.cells[column]),
          nameOf(roles[column])));
  }
}

void LayerColumns::checkSizes(std::string_view origin) const {
  for (size_t column = 0; column < roles.size(); ++column) {
    Column role = roles[column];
    if (!isSize(role))
      continue;
    size_t other = *find(role);
    if (isPerAxis(role) && role == bothAxesOf(role) &&
        find(alongAxis(role, 0)) && find(alongAxis(role, 1)))
      other = *find(alongAxis(role, 0));
    if (other != column)
      throw badInput("{}:{}: columns {} ('{}') and {} ('{}') both give the {}",
                     origin, headings.line, other + 1,
                     printable(headings.cells[other]), column + 1,
                     printable(headings.cells[column]), nameOf(role));
  }
  std::vector<std::string_view> needed;
  std::span<const Column> order = orderOf(convolves);
  std::ranges::transform(order, std::back_inserter(needed),
                         [](Column role) { return nameOf(role); });
  for (Column role : order)
    if (role != Stride && !has(role))
      throw badInput("{}:{}: no column is headed '{}'; a {} has {}", origin,
                     headings.line, nameOf(role),
                     convolves ? "convolution" : "product",
                     fmt::join(needed, ", "));
}

} // namespace tpusim
