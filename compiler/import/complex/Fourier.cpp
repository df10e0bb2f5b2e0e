/// Fourier transforms as matrix products on the MXU, at the precision of f32.
///
/// A short transform is a product with the matrix of roots of unity. A longer
/// one of length n = a * b takes Cooley and Tukey's steps: transforms of length
/// a, a multiplication by twiddle factors, and transforms of length b. The
/// factors are as large as they may be, because a small matrix leaves most of
/// the MXU idle. For a long prime length, Bluestein's method turns the
/// transform into a convolution whose length is a power of two.

#include "compiler/import/complex/Fourier.h"

#include <numbers>

namespace tpuc {
namespace {

using Complex = ComplexTensor;

/// A longer sum would cost more than two stages, and lose more digits.
constexpr int64_t longestProduct = 512;
/// The tables of a transform are constants, as long as the signal.
constexpr int64_t longestSignal = int64_t{1} << 26;

/// The cosine and the sine of `turns / count` of a full turn. They are exact at
/// each quarter turn.
std::pair<float, float> pointOnCircle(int64_t turns, int64_t count) {
  int64_t quarters = 4 * (turns % count);
  double angle = std::numbers::pi / 2 * static_cast<double>(quarters % count) /
                 static_cast<double>(count);
  double cosine = std::cos(angle), sine = std::sin(angle);
  for (int64_t quarter = 0; quarter < quarters / count; ++quarter)
    cosine = -std::exchange(sine, cosine);
  return {static_cast<float>(cosine), static_cast<float>(sine)};
}

/// The length of the first of the fewest stages that a long transform can have,
/// or `length` if that is prime.
int64_t firstFactorOf(int64_t length) {
  double stages = std::ceil(std::log2(length) / std::log2(longestProduct));
  auto even = static_cast<int64_t>(std::ceil(std::pow(length, 1 / stages)));
  for (int64_t factor = even; factor <= longestProduct; ++factor)
    if (length % factor == 0)
      return factor;
  for (int64_t factor = even; factor > 1; --factor)
    if (length % factor == 0)
      return factor;
  for (int64_t factor = longestProduct; factor * factor <= length; ++factor)
    if (length % factor == 0)
      return factor;
  return length;
}

class Transformer {
public:
  /// Forward transforms turn clockwise, and inverse ones the other way. Neither
  /// is scaled.
  Transformer(StablehloBuilder &builder, bool isInverse)
      : b(builder), isInverse(isInverse) {}

  /// Transforms along `dim`, as if zeros filled it up to `length`, and gives
  /// the first `kept` frequencies.
  Complex inPlace(Complex z, int64_t dim, int64_t length, int64_t kept) {
    int64_t last = rankOf(z) - 1;
    Shape order = StablehloBuilder::range(0, last);
    order.insert(order.begin() + dim, last);
    return transposed(toEnd(z, dim, length, kept), order);
  }

  /// A constant of `shape`, whose elements `valueAt` gives in row-major order.
  RealTensor table(ArrayRef<int64_t> shape,
                   function_ref<float(int64_t)> valueAt) {
    auto type = RankedTensorType::get(shape, b.builder.getF32Type());
    auto values = llvm::map_to_vector(llvm::seq(productOf(shape)), valueAt);
    return {&b, b.make<stablehlo::ConstantOp>(
                    type, DenseElementsAttr::get(type, ArrayRef(values)))};
  }

  /// `z` times a table that runs along `dims`.
  Complex times(Complex z, Complex factors, ArrayRef<int64_t> dims) {
    factors = eachPart(factors, [&](Value part) {
      return b.broadcast(part, shapeOf(z.real.value), dims);
    });
    if (!factors.imag.value)
      return z * factors.real;
    return z.imag.value ? z * factors : factors * z.real;
  }

private:
  static int64_t rankOf(Complex z) { return std::ssize(shapeOf(z.real.value)); }

  static Complex eachPart(Complex z, function_ref<Value(Value)> function) {
    for (RealTensor *part : {&z.real, &z.imag})
      part->value = part->value ? function(part->value) : nullptr;
    return z;
  }

  Complex transposed(Complex z, ArrayRef<int64_t> order) {
    if (isIdentityPermutation(order))
      return z;
    return eachPart(z, [&](Value part) -> Value {
      return b.make<stablehlo::TransposeOp>(
          b.typeOf(part).clone(applyPermutation(shapeOf(part), order)), part,
          order);
    });
  }

  Complex reshaped(Complex z, ArrayRef<int64_t> shape) {
    return eachPart(z, [&](Value part) { return b.reshape(part, shape); });
  }

  /// Cuts the dimension, or fills it up with zeros.
  Complex resized(Complex z, int64_t dim, int64_t length) {
    int64_t extent = shapeOf(z.real.value)[dim];
    return eachPart(z, [&](Value part) {
      if (length <= extent)
        return length == extent ? part : b.slice(part, dim, 0, length);
      return b.pad(part, b.full(b.typeOf(part).clone(Shape()), 0), dim, 0,
                   length - extent);
    });
  }

  /// A table of `count`-th roots of unity, in this transform's direction.
  Complex roots(ArrayRef<int64_t> shape, int64_t count,
                function_ref<int64_t(int64_t)> exponentAt) {
    auto points = llvm::map_to_vector(
        llvm::seq(count), [&](int64_t i) { return pointOnCircle(i, count); });
    auto pointAt = [&](int64_t i) { return points[exponentAt(i) % count]; };
    return {table(shape, [&](int64_t i) { return pointAt(i).first; }),
            table(shape, [&](int64_t i) {
              return isInverse ? pointAt(i).second : -pointAt(i).second;
            })};
  }

  /// The root to the power of the row times the column.
  Complex rootMatrix(int64_t rows, int64_t columns, int64_t count) {
    return roots({rows, columns}, count,
                 [&](int64_t i) { return i / columns * (i % columns); });
  }

  /// Like `inPlace`, but the frequencies become the last dimension, as the
  /// columns of a matrix product do.
  Complex toEnd(Complex z, int64_t dim, int64_t length, int64_t kept) {
    if (length <= longestProduct)
      return byProduct(z, dim, length, kept);
    int64_t first = firstFactorOf(length);
    z = first < length ? inTwoStages(z, dim, first, length / first, kept)
                       : byConvolution(z, dim, length);
    return resized(z, rankOf(z) - 1, kept);
  }

  Complex byProduct(Complex z, int64_t dim, int64_t length, int64_t kept) {
    Shape shape(shapeOf(z.real.value));
    Complex matrix = rootMatrix(shape[dim], kept, length);
    shape.erase(shape.begin() + dim);
    shape.push_back(kept);
    Attribute highest =
        b.builder.getAttr<stablehlo::ChoiceAttr>("precision", "HIGHEST");
    auto product = [&](RealTensor x, RealTensor y) -> RealTensor {
      return {&b,
              b.create("dot_general", {x.value, y.value},
                       b.typeOf(x.value).clone(shape),
                       {b.record("dot_dimension_numbers", "dot",
                                 {b.list("lhs_contracting_dimensions", dim),
                                  b.list("rhs_contracting_dimensions", {0})}),
                        {"precision_config",
                         b.builder.getArrayAttr({highest, highest})}})
                  ->getResult(0)};
    };
    Complex result = {product(z.real, matrix.real),
                      product(z.real, matrix.imag)};
    if (!z.imag.value)
      return result;
    return {result.real - product(z.imag, matrix.imag),
            result.imag + product(z.imag, matrix.real)};
  }

  /// Sample i * second + j contributes to frequency p + first * q through the
  /// roots for i * p, j * p and j * q. It gives at least `kept` frequencies.
  Complex inTwoStages(Complex z, int64_t dim, int64_t first, int64_t second,
                      int64_t kept) {
    Shape shape(shapeOf(z.real.value));
    shape[dim] = ceilDiv(shape[dim], second);
    z = resized(z, dim, shape[dim] * second);
    shape.insert(shape.begin() + dim + 1, second);
    int64_t last = std::ssize(shape) - 1;
    z = toEnd(reshaped(z, shape), dim, first, first);
    z = times(z, rootMatrix(second, first, first * second), {dim, last});
    z = toEnd(z, dim, second, ceilDiv(kept, first));

    Shape order = StablehloBuilder::range(0, last + 1);
    std::swap(order[last - 1], order[last]);
    z = transposed(z, order);
    shape = Shape(shapeOf(z.real.value).drop_back());
    shape.back() *= first;
    return reshaped(z, shape);
  }

  /// With 2 j k = j^2 + k^2 - (k - j)^2, the sum over j is a convolution with a
  /// chirp.
  Complex byConvolution(Complex z, int64_t dim, int64_t length) {
    auto chirp = [&](int64_t count) {
      return roots(count, 2 * length, [](int64_t i) { return i * i; });
    };
    auto padded = static_cast<int64_t>(llvm::PowerOf2Ceil(2 * length - 1));
    Complex filter = roots(padded, 2 * length, [&](int64_t i) {
                       int64_t distance = std::min(i, padded - i);
                       return distance * distance;
                     }).conjugate();
    filter = toEnd(filter, 0, padded, padded);
    filter = filter * filter.real.like(1 / static_cast<double>(padded));

    int64_t last = rankOf(z) - 1;
    z = times(z, chirp(shapeOf(z.real.value)[dim]), dim);
    z = times(toEnd(z, dim, padded, padded), filter, last);
    z = Transformer(b, !isInverse).toEnd(z, last, padded, length);
    return times(z, chirp(length), last);
  }

  StablehloBuilder &b;
  bool isInverse;
};

} // namespace

FailureOr<Complex> buildFourierTransform(stablehlo::FftOp op, Complex z) {
  StringRef kind = op.getFftType().getValue();
  bool takesReal = kind == "RFFT", givesReal = kind == "IRFFT";
  if (!isAmong(kind, "FFT IFFT RFFT IRFFT") || takesReal != !z.imag.value ||
      !getElementTypeOrSelf(z.real.value).isF32() ||
      givesReal != op.getType().getElementType().isF32())
    return op.emitOpError("has an invalid type of transform for its tensors");
  ArrayRef<int64_t> lengths = op.getFftLength();
  int64_t rank = op.getOperand().getType().getRank();
  if (lengths.empty() || std::ssize(lengths) > std::min<int64_t>(rank, 3))
    return op.emitOpError(
        "needs from one to three lengths, and a dimension for each");

  // The spectrum of a real signal leaves out the half that mirrors the other.
  Shape signal(shapeOf(op.getOperand()).drop_back(lengths.size()));
  llvm::append_range(signal, lengths);
  Shape spectrum = signal;
  int64_t length = lengths.back();
  if (length > 0 && (takesReal || givesReal))
    spectrum.back() = length / 2 + 1;
  if (shapeOf(op.getOperand()) != ArrayRef(givesReal ? spectrum : signal) ||
      shapeOf(op) != ArrayRef(givesReal ? signal : spectrum))
    return op.emitOpError("has lengths that do not match its shapes");
  if (std::ranges::max(lengths) > longestSignal)
    return op.emitOpError("can transform at most ")
           << longestSignal << " elements along a dimension";

  StablehloBuilder &builder = *z.real.builder;
  if (productOf(signal) == 0) {
    RealTensor none = {
        &builder,
        builder.full(op.getType().clone(builder.builder.getF32Type()), 0)};
    return Complex{none, givesReal ? RealTensor() : none};
  }
  bool isInverse = kind.starts_with("I");
  Transformer transformer(builder, isInverse);
  if (!givesReal)
    z = transformer.inPlace(z, rank - 1, length, spectrum.back());
  for (int64_t dim = rank - std::ssize(lengths); dim < rank - 1; ++dim)
    z = transformer.inPlace(z, dim, signal[dim], signal[dim]);
  if (givesReal) {
    // Each frequency stands for its mirror image too, unless it is its own.
    RealTensor weights = transformer.table(spectrum.back(), [&](int64_t k) {
      return 2 * k % length == 0 ? 1.0F : 2.0F;
    });
    z = transformer.inPlace(transformer.times(z, {weights}, rank - 1), rank - 1,
                            length, length);
  }
  if (isInverse)
    z = z * z.real.like(1 / static_cast<double>(productOf(lengths)));
  return givesReal ? Complex{z.real} : z;
}

} // namespace tpuc
