/// Fourier transforms as matrix products on the MXU, at the precision of f32.
///
/// A short transform is a product with the matrix of roots of unity. That
/// matrix is symmetric about its middle, so a folded product needs only a
/// quarter of it. A transform of length n = a * b can take Cooley and Tukey's
/// steps instead: transforms of length a, a multiplication by twiddle factors,
/// and transforms of length b. Bluestein's method turns a transform of any
/// length into a convolution whose length has small factors. FourierPlan.h
/// chooses among these.

#include "compiler/import/complex/Fourier.h"

#include "compiler/import/complex/FourierPlan.h"

#include <numbers>

namespace tpuc {
namespace {

using Complex = ComplexTensor;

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

class Transformer {
public:
  /// Forward transforms turn clockwise, and inverse ones the other way. Neither
  /// is scaled.
  Transformer(StablehloBuilder &builder, FourierPlanner &planner,
              bool isInverse)
      : b(builder), planner(planner), isInverse(isInverse) {}

  /// Transforms along `dim`, as if zeros filled it up to `length`, and gives
  /// the first `kept` frequencies.
  Complex inPlace(Complex z, int64_t dim, int64_t length, int64_t kept) {
    int64_t last = rankOf(z) - 1;
    Shape order = StablehloBuilder::range(0, last);
    order.insert(order.begin() + dim, last);
    FourierPlan plan = planner.best(problemOf(z, dim, length, kept));
    return transposed(follow(plan, z, dim, length, kept), order);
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
    return eachPart(z, [&](Value part) { return b.transpose(part, order); });
  }

  Complex reshaped(Complex z, ArrayRef<int64_t> shape) {
    return eachPart(z, [&](Value part) { return b.reshape(part, shape); });
  }

  /// The elements from `start` to `limit` along `dim`, the last one first.
  Value mirrored(Value part, int64_t dim, int64_t start, int64_t limit) {
    part = b.slice(part, dim, start, limit);
    return b.make<stablehlo::ReverseOp>(part.getType(), part, Shape{dim});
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

  static FourierProblem problemOf(Complex z, int64_t dim, int64_t length,
                                  int64_t kept) {
    ArrayRef<int64_t> shape = shapeOf(z.real.value);
    return {productOf(shape) / shape[dim], length, shape[dim], kept};
  }

  /// Like `inPlace`, but the frequencies become the last dimension, as the
  /// columns of a matrix product do.
  Complex follow(const FourierPlan &plan, Complex z, int64_t dim,
                 int64_t length, int64_t kept) {
    switch (plan.method) {
    case FourierPlan::Product:
      return byProduct(z, dim, length, kept);
    case FourierPlan::FoldedProduct:
      return byFoldedProduct(resized(z, dim, length), dim, length, kept);
    case FourierPlan::TwoStages:
      z = inTwoStages(z, dim, plan.length, length / plan.length, kept);
      break;
    case FourierPlan::Convolution:
      z = byConvolution(z, dim, length, plan.length);
    }
    return resized(z, rankOf(z) - 1, kept);
  }

  /// The same for a transform that is a part of another.
  Complex toEnd(Complex z, int64_t dim, int64_t length, int64_t kept) {
    return follow(
        planner.bestWithoutConvolution(problemOf(z, dim, length, kept)), z, dim,
        length, kept);
  }

  /// Sums over `dim` of `x` and over the matrix's rows.
  RealTensor product(RealTensor x, int64_t dim, RealTensor matrix) {
    Shape shape(shapeOf(x.value));
    shape.erase(shape.begin() + dim);
    shape.push_back(shapeOf(matrix.value).back());
    Attribute highest =
        b.builder.getAttr<stablehlo::ChoiceAttr>("precision", "HIGHEST");
    return {&b, b.create("dot_general", {x.value, matrix.value},
                         b.typeOf(x.value).clone(shape),
                         {b.record("dot_dimension_numbers", "dot",
                                   {b.list("lhs_contracting_dimensions", dim),
                                    b.list("rhs_contracting_dimensions", {0})}),
                          {"precision_config",
                           b.builder.getArrayAttr({highest, highest})}})
                    ->getResult(0)};
  }

  Complex byProduct(Complex z, int64_t dim, int64_t length, int64_t kept) {
    Complex matrix = rootMatrix(shapeOf(z.real.value)[dim], kept, length);
    Complex result = {product(z.real, dim, matrix.real),
                      product(z.real, dim, matrix.imag)};
    if (!z.imag.value)
      return result;
    return {result.real - product(z.imag, dim, matrix.imag),
            result.imag + product(z.imag, dim, matrix.real)};
  }

  /// The samples j and n - j meet the same cosine, and opposite sines. So their
  /// sum is multiplied by the cosines, which gives `even`, and their difference
  /// by the sines, which gives `odd`. Frequency k is then even + i * odd, and
  /// frequency n - k is even - i * odd.
  Complex byFoldedProduct(Complex z, int64_t dim, int64_t length,
                          int64_t kept) {
    int64_t half = length / 2, columns = std::min(kept, half + 1);
    int64_t last = rankOf(z) - 1;
    auto points = llvm::map_to_vector(
        llvm::seq(length), [&](int64_t i) { return pointOnCircle(i, length); });
    auto pointAt = [&](int64_t i) {
      return points[(i / columns + 1) * (i % columns) % length];
    };
    // The middle sample of an even length is added to itself.
    RealTensor cosines = table({half, columns}, [&](int64_t i) {
      return pointAt(i).first / (2 * (i / columns + 1) == length ? 2.0F : 1.0F);
    });
    RealTensor sines = table({half, columns}, [&](int64_t i) {
      return isInverse ? pointAt(i).second : -pointAt(i).second;
    });
    auto evenAndOdd = [&](RealTensor x) {
      RealTensor early = {&b, b.slice(x.value, dim, 1, half + 1)};
      RealTensor late = {&b, mirrored(x.value, dim, length - half, length)};
      RealTensor even = product(early + late, dim, cosines);
      ArrayRef<int64_t> shape = shapeOf(even.value);
      Value first = b.reshape(b.slice(x.value, dim, 0, 1), shape.drop_back());
      first = b.broadcast(first, shape, StablehloBuilder::range(0, last));
      return std::pair(even + RealTensor{&b, first},
                       product(early - late, dim, sines));
    };

    auto [even, odd] = evenAndOdd(z.real);
    Complex low = {even, odd}, high = low.conjugate();
    if (z.imag.value) {
      auto [imagEven, imagOdd] = evenAndOdd(z.imag);
      low = {even - imagOdd, imagEven + odd};
      high = {even + imagOdd, imagEven - odd};
    }
    if (kept == columns)
      return low;
    auto joined = [&](RealTensor front, RealTensor back) -> RealTensor {
      Value rest = mirrored(back.value, last, length - kept + 1, length - half);
      return {&b, concatenate(b, {front.value, rest}, last)};
    };
    return {joined(low.real, high.real), joined(low.imag, high.imag)};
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
  Complex byConvolution(Complex z, int64_t dim, int64_t length,
                        int64_t padded) {
    auto chirp = [&](int64_t count) {
      return roots(count, 2 * length, [](int64_t i) { return i * i; });
    };
    Complex filter = roots(padded, 2 * length, [&](int64_t i) {
                       int64_t distance = std::min(i, padded - i);
                       return distance * distance;
                     }).conjugate();
    filter = toEnd(filter, 0, padded, padded);
    filter = filter * filter.real.like(1 / static_cast<double>(padded));

    int64_t last = rankOf(z) - 1;
    z = times(z, chirp(shapeOf(z.real.value)[dim]), dim);
    z = times(toEnd(z, dim, padded, padded), filter, last);
    z = Transformer(b, planner, !isInverse).toEnd(z, last, padded, length);
    return times(z, chirp(length), last);
  }

  StablehloBuilder &b;
  FourierPlanner &planner;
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
  FourierPlanner planner(targetOf(op));
  Transformer transformer(builder, planner, isInverse);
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
