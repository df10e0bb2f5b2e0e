#pragma once

/// A convolution with few filters leaves most columns of the MXU empty, once
/// for each tap. Its taps can be columns too. One product then multiplies each
/// input by every tap, and the vector unit adds up shifted planes of that:
///
///   z[tap, i] = sum(channel) x[channel, i] w[channel, tap]
///   y[i]      = z[0, i - 1] + z[1, i] + z[2, i + 1]
///
/// A transposed convolution adds only some of the planes for each phase of its
/// output, and so needs one product however many phases it has.

#include "compiler/import/stablehlo/ProductPrecision.h"

namespace tpuc {

/// A convolution of floats whose strides are 1.
struct FoldedTaps {
  struct Dimension {
    int64_t inputs, taps, outputs;
    int64_t dilation = 1;
    /// The input's dilation, and the padding before the dilated input.
    int64_t period = 1, low = 0;
  };

  int64_t batch, groups, channels, features;
  SmallVector<Dimension, 3> dimensions;

  /// Whether this is estimated to be faster than a product for each phase.
  bool pays(Operation *op) const;

  /// Takes an input of [batch, group, channel, positions] and filters of
  /// [group, feature, channel, taps]. The result is in f32, and has the batch,
  /// the group, the feature, and then each position as its period and its
  /// phase.
  Value build(const Scalars &s, const ProductPrecision &precision, Value input,
              Value filters) const;
};

} // namespace tpuc
