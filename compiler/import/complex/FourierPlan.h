#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Some Fourier transforms along one dimension.
struct FourierProblem {
  int64_t signals, length;
  /// The samples that are not known to be zero, and the frequencies that are
  /// wanted. Both are the first ones.
  int64_t given = length, kept = length;
};

/// The outermost step of a way to compute them, which Fourier.cpp explains.
struct FourierPlan {
  enum Method { Product, FoldedProduct, TwoStages, Convolution };

  Method method = Product;
  /// The length of the first of two stages, or that of the convolution.
  int64_t length = 0;
  double cycles = std::numeric_limits<double>::infinity();
};

/// Chooses among the methods by a rough estimate of their times.
class FourierPlanner {
public:
  explicit FourierPlanner(const Target &target) : target(target) {}

  FourierPlan best(const FourierProblem &problem);
  /// For a transform that is a part of another. A convolution within a stage
  /// would be slower than one for the whole length. The cycles are infinite if
  /// the length has a prime factor that is too long for a product.
  FourierPlan bestWithoutConvolution(const FourierProblem &problem);

private:
  double wholeCycles(int64_t signals, int64_t length);
  double productCycles(int64_t signals, int64_t depth, int64_t columns) const;
  double passCycles(int64_t elements) const;

  const Target &target;
  std::map<std::pair<int64_t, int64_t>, double> known;
};

} // namespace tpuc
