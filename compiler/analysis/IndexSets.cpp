#include "compiler/analysis/IndexSets.h"

namespace tpuc {

Linear Linear::variable(size_t number) {
  Linear result;
  result.factors.resize(number + 1);
  result.factors.back() = 1;
  return result;
}

Linear Linear::operator+(const Linear &other) const {
  Linear sum = *this;
  sum.constant += other.constant;
  sum.factors.resize(std::max(factors.size(), other.factors.size()));
  for (auto [own, added] : llvm::zip(sum.factors, other.factors))
    own += added;
  while (!sum.factors.empty() && sum.factors.back() == 0)
    sum.factors.pop_back();
  return sum;
}

Linear Linear::operator*(int64_t factor) const {
  if (factor == 0)
    return {};
  Linear product = *this;
  product.constant *= factor;
  for (int64_t &own : product.factors)
    own *= factor;
  return product;
}

size_t IndexSpace::addVariable(Interval interval) {
  intervals.push_back(interval);
  return intervals.size() - 1;
}

IndexSpace::Interval IndexSpace::boundsOf(const Linear &value) const {
  Interval sum = {value.constant, value.constant};
  for (auto [factor, range] : llvm::zip(value.coefficients(), intervals)) {
    sum.least += factor * (factor > 0 ? range.least : range.most);
    sum.most += factor * (factor > 0 ? range.most : range.least);
  }
  return sum;
}

bool IndexSpace::implies(const IndexSet &set, const Linear &bound) const {
  return boundsOf(bound).least >= 0 ||
         llvm::any_of(set, [&](const Linear &known) {
           return boundsOf(bound - known).least >= 0;
         });
}

std::optional<IndexSet> IndexSpace::intersect(IndexSet set,
                                              const IndexSet &other) const {
  for (const Linear &bound : other) {
    if (implies(set, bound))
      continue;
    if (implies(set, Linear(-1) - bound))
      return std::nullopt;
    llvm::erase_if(set,
                   [&](const Linear &old) { return implies({bound}, old); });
    set.insert(llvm::lower_bound(set, bound), bound);
  }
  return set;
}

SmallVector<IndexSet> IndexSpace::complement(ArrayRef<IndexSet> sets) const {
  SmallVector<IndexSet> outside = {IndexSet()};
  for (const IndexSet &set : sets) {
    // A point outside a set breaks one bound first, and obeys those before it.
    for (const IndexSet &part : std::exchange(outside, {})) {
      for (size_t broken = 0; broken < set.size(); ++broken) {
        IndexSet bounds(set.begin(), set.begin() + broken);
        bounds.push_back(Linear(-1) - set[broken]);
        if (std::optional<IndexSet> rest = intersect(part, bounds))
          outside.push_back(*rest);
      }
    }
  }
  return outside;
}

/// This is Fourier-Motzkin elimination: the variable has a value wherever each
/// of its lower bounds is at most each of its upper bounds.
std::optional<IndexSet> IndexSpace::project(IndexSet set,
                                            size_t variable) const {
  Linear value = Linear::variable(variable);
  set.push_back(value - intervals[variable].least);
  set.push_back(Linear(intervals[variable].most) - value);
  IndexSet remaining;
  for (const Linear &bound : set) {
    int64_t factor = bound.coefficientOf(variable);
    if (std::abs(factor) > 1)
      return std::nullopt;
    if (factor == 0)
      remaining.push_back(bound);
    for (const Linear &upper : set)
      if (factor == 1 && upper.coefficientOf(variable) == -1)
        remaining.push_back(bound + upper);
  }
  return intersect({}, remaining);
}

void IndexSpace::dropContained(SmallVector<IndexSet> &sets) const {
  for (size_t i = sets.size(); i-- > 0;) {
    auto containsIt = [&](const IndexSet &other) {
      return &other != &sets[i] && llvm::all_of(other, [&](const Linear &b) {
        return implies(sets[i], b);
      });
    };
    if (llvm::any_of(sets, containsIt))
      sets.erase(sets.begin() + i);
  }
}

std::optional<SmallVector<Linear>>
IndexSpace::delinearize(Linear position, ArrayRef<int64_t> shape) const {
  SmallVector<Linear> index(shape.size());
  size_t outermost =
      llvm::find_if(shape, [](int64_t n) { return n != 1; }) - shape.begin();
  if (outermost == shape.size())
    return index;
  for (size_t dim = shape.size() - 1; dim > outermost; --dim) {
    int64_t size = shape[dim];
    if (size == 0)
      return std::nullopt;
    Linear digit, carried;
    for (auto [variable, factor] : llvm::enumerate(position.coefficients())) {
      digit = digit + Linear::variable(variable) * (factor % size);
      carried = carried + Linear::variable(variable) * (factor / size);
    }
    auto [least, most] = boundsOf(digit);
    digit.constant = llvm::mod(position.constant + least, size) - least;
    if (digit.constant + most >= size)
      return std::nullopt;
    index[dim] = digit;
    position = carried + (position.constant - digit.constant) / size;
  }
  index[outermost] = position;
  return index;
}

} // namespace tpuc
