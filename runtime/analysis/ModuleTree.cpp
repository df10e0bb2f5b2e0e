#include "runtime/analysis/ModuleTree.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <unordered_map>

namespace tpusim {
namespace {

/// The rest of a longer path is one name.
constexpr int mostLevels = 32;
/// An equal layer takes at most this many times the median, and the first one
/// these cycles more, in which it waits for its inputs.
constexpr double mostSlowdown = 1.75, coldCycles = 2000;

size_t hashOf(std::string_view text) {
  return std::hash<std::string_view>()(text);
}

/// A name such as "Block_12", as "Block_" and 12.
std::optional<std::pair<std::string_view, int64_t>>
splitNumber(std::string_view name) {
  size_t start = name.find_last_not_of("0123456789") + 1;
  int64_t number = 0;
  if (std::from_chars(name.begin() + start, name.end(), number).ec !=
      std::errc())
    return std::nullopt;
  return std::pair(name.substr(0, start), number);
}

/// As in "0-11,13". A long list loses its middle.
std::string spellNumbers(std::vector<int64_t> numbers) {
  std::ranges::sort(numbers);
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] - 1 <= numbers[last])
      ++last;
    runs.push_back(first == last
                       ? std::to_string(numbers[first])
                       : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  if (runs.size() > 4)
    runs = {runs[0], runs[1], "..", runs.back()};
  return fmt::to_string(fmt::join(runs, ","));
}

struct Node {
  /// Each name starts with the separator that led to it, if any.
  std::map<std::string, Node> children;
  std::vector<const KernelRow *> own;
  int64_t count = 1;
  Cycle cycles = 0;
  /// Hashes of its products, which are 0 if it has none, and of all its code.
  size_t products = 0, code = 0;

  void insert(const KernelRow &row) {
    Node *node = this;
    std::string_view path = row.label.module;
    for (int level = 1; !path.empty(); ++level) {
      size_t end = level < mostLevels ? path.find_first_of("./", 1) : path.npos;
      node = &node->children[std::string(path.substr(0, end))];
      path.remove_prefix(std::min(end, path.size()));
    }
    node->own.push_back(&row);
  }

  /// Only the forward pass is hashed, as the first layer needs fewer gradients.
  void measure() {
    for (const KernelRow *row : own) {
      const KernelLabel &label = row->label;
      cycles += row->ownCycles - row->counted.breakdown[Cause::Launch];
      if (label.phase != Phase::Forward)
        continue;
      code += hashOf(row->code + label.source);
      if (!label.product.empty())
        products +=
            hashOf(fmt::format("{} {} {}", fmt::join(label.product, "x"),
                               label.source, label.librarySource));
    }
    for (auto &[name, child] : children) {
      child.measure();
      cycles += child.cycles;
      products += child.products * (hashOf(name) | 1);
      code += child.code * (hashOf(name) | 1);
    }
  }

  void merge(Node other) {
    cycles += other.cycles;
    std::ranges::copy(other.own, std::back_inserter(own));
    for (auto &[name, child] : other.children)
      if (auto [found, isNew] = children.try_emplace(name, std::move(child));
          !isNew)
        found->second.merge(
            std::move(child)); // NOLINT(bugprone-use-after-move):
                               // only a new entry takes it.
  }

  /// Takes the names of equal children. One that is much slower than most has
  /// some other work too, and stays apart.
  void fold(std::vector<std::string> names) {
    auto cyclesOf = [&](const std::string &name) {
      return real(children.at(name).cycles);
    };
    std::ranges::stable_sort(names, {}, cyclesOf);
    double limit =
        coldCycles + mostSlowdown * cyclesOf(names[(names.size() - 1) / 2]);
    std::erase_if(
        names, [&](const std::string &name) { return cyclesOf(name) > limit; });
    if (names.size() < 2)
      return;
    Node merged = {.count = std::ssize(names),
                   .products = children.at(names[0]).products,
                   .code = children.at(names[0]).code};
    std::vector<int64_t> numbers;
    for (const std::string &name : names) {
      numbers.push_back(splitNumber(name)->second);
      merged.merge(std::move(children.extract(name).mapped()));
    }
    std::string name =
        std::string(splitNumber(names[0])->first) + spellNumbers(numbers);
    while (children.contains(name))
      name += '\'';
    children[name] = std::move(merged);
  }

  /// Layers with products may differ in the rest of their code, as the first
  /// and the last are fused with other neighbours.
  void foldEqualChildren() {
    std::map<std::pair<std::string, size_t>, std::vector<std::string>> equals;
    for (const auto &[name, child] : children)
      if (auto numbered = splitNumber(name))
        equals[{std::string(numbered->first),
                child.products ? child.products : child.code}]
            .push_back(name);
    for (auto &[key, names] : equals)
      fold(std::move(names));
    for (auto &[name, child] : children)
      child.foldEqualChildren();
  }
};

/// A node with its totals, and its children in order.
struct Total {
  ModuleCounters counters;
  std::vector<Total> children;
  std::map<WorkKind, Cycle> byKind;
  const KernelRow *costliest = nullptr;

  void add(const Total &part) {
    counters.cycles += part.counters.cycles;
    counters.usefulMacs += part.counters.usefulMacs;
    counters.hbmBytes += part.counters.hbmBytes;
    counters.bytesAtPeak += part.counters.bytesAtPeak;
    for (const auto &[phase, cycles] : part.counters.phases)
      counters.phases[phase] += cycles;
    for (auto [kind, cycles] : part.byKind)
      byKind[kind] += cycles;
    if (!costliest || part.costliest->ownCycles > costliest->ownCycles)
      costliest = part.costliest;
  }
};

class TreeBuilder {
public:
  explicit TreeBuilder(std::span<const LiveTensor> live) {
    for (const LiveTensor &tensor : live)
      bytesOfKernel[tensor.kernel] += tensor.bytes;
  }

  Total totalOf(std::string name, const Node &node, bool isRoot) const {
    Total total = {{.name = std::move(name), .count = node.count}};
    for (const auto &[childName, child] : node.children)
      total.children.push_back(totalOf(childName, child, /*isRoot=*/false));
    std::ranges::move(leavesOf(node.own), std::back_inserter(total.children));
    for (const Total &child : total.children)
      total.add(child);
    if (isRoot || total.children.size() > 1)
      return total;
    Total only = std::move(total.children.front());
    // Two counts would be ambiguous in one row.
    if (node.count > 1 && only.counters.count > 1) {
      total.children.front() = std::move(only);
      return total;
    }
    total.counters.name += node.own.empty() ? only.counters.name : "";
    total.counters.count *= only.counters.count;
    total.children = std::move(only.children);
    return total;
  }

private:
  /// A kernel's own name says the most, unless it is a module's or an op's.
  static std::string leafNameOf(const KernelLabel &label) {
    if (label.isCustom || (label.module.empty() && label.uses.empty()))
      return label.name.substr(0, label.name.rfind('#'));
    bool isOptimizer = label.phase == Phase::Optimizer;
    return fmt::format("({})",
                       isOptimizer ? nameOf(label.phase) : nameOf(label.kind));
  }

  std::vector<Total> leavesOf(std::span<const KernelRow *const> rows) const {
    std::map<std::pair<std::string, std::string>,
             std::vector<const KernelRow *>>
        groups;
    for (const KernelRow *row : rows)
      groups[{leafNameOf(row->label), row->label.source}].push_back(row);
    std::vector<Total> leaves;
    for (const auto &[key, members] : groups) {
      Total &leaf = leaves.emplace_back(Total{{.name = "/" + key.first}});
      std::map<std::string, Total> lines;
      for (const KernelRow *row : members) {
        auto live = bytesOfKernel.find(row->label.name);
        Total part = timeOf(*row, row->ownCycles);
        part.counters.usefulMacs = row->counted.usefulMacs;
        part.counters.hbmBytes =
            row->counted.hbmReadBytes + row->counted.hbmWriteBytes;
        part.counters.bytesAtPeak =
            live == bytesOfKernel.end() ? 0 : live->second;
        leaf.add(part);
        for (const auto &[source, line] : row->lines)
          lines[source].add(timeOf(*row, line.cycles()));
      }
      for (auto &[source, line] : lines) {
        line.counters.name =
            fmt::format("/(line {})", source.substr(source.rfind(':') + 1));
        line.counters.source = source;
        leaf.children.push_back(std::move(line));
      }
    }
    return leaves;
  }

  static Total timeOf(const KernelRow &row, Cycle cycles) {
    Total total = {.counters = {.cycles = cycles},
                   .byKind = {{row.label.kind, cycles}},
                   .costliest = &row};
    total.counters.phases[std::string(nameOf(row.label.phase))] = cycles;
    return total;
  }

  std::unordered_map<std::string_view, int64_t> bytesOfKernel;
};

void appendChildren(Total &parent, const std::string &path, int depth,
                    std::vector<ModuleCounters> &list) {
  std::ranges::stable_sort(
      parent.children, std::greater(),
      [](const Total &child) { return child.counters.cycles; });
  for (Total &child : parent.children) {
    ModuleCounters &counters = list.emplace_back(std::move(child.counters));
    std::string whole = path + counters.name;
    if (counters.name.starts_with('/') || counters.name.starts_with('.'))
      counters.name.erase(0, 1);
    counters.path = whole = depth == 0 ? counters.name : whole;
    counters.depth = depth;
    counters.kind =
        nameOf(std::ranges::max_element(child.byKind, {}, [](auto entry) {
                 return entry.second;
               })->first);
    if (counters.source.empty()) {
      counters.source = child.costliest->label.source;
      counters.librarySource = child.costliest->label.librarySource;
    }
    appendChildren(child, whole, depth + 1, list);
  }
}

} // namespace

std::vector<ModuleCounters> buildModuleTree(std::span<const KernelRow> kernels,
                                            std::span<const LiveTensor> live) {
  Node root;
  for (const KernelRow &row : kernels)
    root.insert(row);
  root.measure();
  root.foldEqualChildren();
  Total total = TreeBuilder(live).totalOf("", root, /*isRoot=*/true);
  std::vector<ModuleCounters> list;
  appendChildren(total, "", 0, list);
  return list;
}

} // namespace tpusim
