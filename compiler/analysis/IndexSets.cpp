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

Linear IndexSpace::divide(const Linear &dividend, int64_t divisor) {
  // Multiples of the divisor come out exactly. The rest is made to start below
  // the divisor, so that equal quotients get the same variable.
  Linear whole;
  for (auto [variable, factor] : llvm::enumerate(dividend.coefficients()))
    if (factor % divisor == 0)
      whole = whole + Linear::variable(variable) * (factor / divisor);
  whole.constant = llvm::divideFloorSigned(
      boundsOf(dividend - whole * divisor).least, divisor);
  Linear rest = dividend - whole * divisor;
  int64_t most = boundsOf(rest).most / divisor;
  if (most == 0)
    return whole;
  for (const Quotient &known : quotients)
    if (known.dividend == rest && known.divisor == divisor)
      return whole + Linear::variable(known.variable);
  quotients.push_back({addVariable({0, most}), rest, divisor});
  return whole + Linear::variable(quotients.back().variable);
}

const IndexSpace::Quotient *IndexSpace::findQuotient(size_t variable) const {
  const auto *found =
      std::ranges::find(quotients, variable, &Quotient::variable);
  return found == quotients.end() ? nullptr : found;
}

bool IndexSpace::dependsOn(const Linear &value, size_t variable) const {
  return value.coefficientOf(variable) != 0 ||
         llvm::any_of(quotients, [&](const Quotient &quotient) {
           return value.coefficientOf(quotient.variable) != 0 &&
                  dependsOn(quotient.dividend, variable);
         });
}

std::optional<Linear> IndexSpace::isolate(Linear bound, size_t variable) {
  for (size_t i = quotients.size(); i-- > 0;) {
    auto [own, dividend, divisor] = Quotient(quotients[i]);
    int64_t factor = bound.coefficientOf(own);
    if (factor == 0 || !dependsOn(dividend, variable))
      continue;
    Linear rest = bound.without(own);
    if (std::abs(factor) > 1) {
      if (dependsOn(rest, variable))
        return std::nullopt;
      rest = divide(rest, std::abs(factor));
    }
    // The quotient is at least `-rest`, or else at most `rest`.
    bound = rest * divisor +
            (factor > 0 ? dividend : Linear(divisor - 1) - dividend);
  }
  return bound;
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
  auto followsFrom = [&](const Linear &known) {
    return boundsOf(bound - known).least >= 0;
  };
  return followsFrom(0) || llvm::any_of(set, followsFrom) ||
         llvm::any_of(quotients, [&](const Quotient &quotient) {
           Linear remainder =
               quotient.dividend -
               Linear::variable(quotient.variable) * quotient.divisor;
           return followsFrom(remainder) ||
                  followsFrom(Linear(quotient.divisor - 1) - remainder);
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
std::optional<IndexSet> IndexSpace::project(IndexSet set, size_t variable) {
  for (Linear &bound : set) {
    std::optional<Linear> isolated = isolate(bound, variable);
    if (!isolated)
      return std::nullopt;
    bound = *isolated;
  }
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
