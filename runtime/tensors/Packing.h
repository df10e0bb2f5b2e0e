#pragma once

/// No file format has 4-bit integers, so files hold them as 8-bit ones.

#include "tpusim/Tensor.h"

namespace tpusim {

/// Gives each element of a packed tensor a byte of its own. Any other tensor
/// stays as it is.
Tensor unpack(const Tensor &tensor);

/// Whether `given` is one of the two ways in which files hold the packed type
/// `wanted`. One is 8-bit integers of the same shape and signedness. The other
/// is the packed bytes, as u8 or i8 with the last extent halved.
bool standsForPacked(const TensorType &given, const TensorType &wanted);

/// Converts such a tensor. Throws if a value does not fit in four bits.
Tensor pack(const Tensor &given, const TensorType &wanted);

} // namespace tpusim
