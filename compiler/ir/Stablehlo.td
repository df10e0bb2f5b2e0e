// StableHLO and CHLO, written from their specification, and as much of Shardy
// as JAX writes. `stablehlo-to-linalg` checks the ops' attributes against their
// shapes.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Stablehlo_Dialect : Dialect {
  let name = "stablehlo";
  let cppNamespace = "::tpuc::stablehlo";
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser,
                                     ::mlir::Type type) const override;
    void printAttribute(::mlir::Attribute attribute,
                        ::mlir::DialectAsmPrinter &printer) const override;
  }];
}

def Chlo_Dialect : Dialect {
  let name = "chlo";
  let cppNamespace = "::tpuc::chlo";
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser,
                                     ::mlir::Type type) const override;
  }];
}

def Sdy_Dialect : Dialect {
  let name = "sdy";
  let cppNamespace = "::tpuc::sdy";
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser,
                                     ::mlir::Type type) const override;
  }];
}

def Stablehlo_ChoiceAttr : AttrDef<Stablehlo_Dialect, "Choice"> {
  let summary = "a case of an enumeration: #stablehlo<precision HIGHEST>";
  let attrName = "stablehlo.choice";
  let parameters = (ins StringRefParameter<>:$kind, StringRefParameter<>:$value);
}

def Stablehlo_RecordAttr : AttrDef<Stablehlo_Dialect, "Record"> {
  let summary = "named fields: #stablehlo.gather<offset_dims = [2], ...>";
  let attrName = "stablehlo.record";
  let parameters = (ins StringRefParameter<>:$kind,
                        "::mlir::DictionaryAttr":$fields);
  let extraClassDeclaration = [{
    /// A field that is left out is empty, or 0.
    ::llvm::ArrayRef<int64_t> list(::llvm::StringRef name) const;
    int64_t number(::llvm::StringRef name) const;
  }];
}

def Stablehlo_TokenType : TypeDef<Stablehlo_Dialect, "Token"> {
  let mnemonic = "token";
}

class Stablehlo_Op<string mnemonic, list<Trait> traits = []>
    : Op<Stablehlo_Dialect, mnemonic, traits # [Pure]> {
  let results = (outs AnyRankedTensor:$result);
  string signature = " attr-dict `:` functional-type(operands, results)";
}

//===----------------------------------------------------------------------===//
// Elementwise
//===----------------------------------------------------------------------===//

defvar ElementwiseSyntax = [{
  ParseResult $cppClass::parse(OpAsmParser &parser, OperationState &state) {
    return parseElementwise(parser, state);
  }
  void $cppClass::print(OpAsmPrinter &printer) {
    printElementwise(printer, *this);
  }
}];

def Pointwise : NativeOpTrait<"Pointwise"> { let cppNamespace = "::tpuc"; }

class Stablehlo_Elementwise<string mnemonic, dag operands>
    : Stablehlo_Op<mnemonic, [Pointwise]> {
  let arguments = operands;
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = ElementwiseSyntax;
}

class Stablehlo_Unary<string mnemonic>
    : Stablehlo_Elementwise<mnemonic, (ins AnyRankedTensor:$operand)>;
class Stablehlo_Binary<string mnemonic>
    : Stablehlo_Elementwise<mnemonic,
                            (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs)>;

def Stablehlo_AbsOp : Stablehlo_Unary<"abs">;
def Stablehlo_BitcastConvertOp : Stablehlo_Unary<"bitcast_convert">;
def Stablehlo_CbrtOp : Stablehlo_Unary<"cbrt">;
def Stablehlo_CeilOp : Stablehlo_Unary<"ceil">;
def Stablehlo_ClzOp : Stablehlo_Unary<"count_leading_zeros">;
def Stablehlo_ConvertOp : Stablehlo_Unary<"convert">;
def Stablehlo_CosineOp : Stablehlo_Unary<"cosine">;
def Stablehlo_ExpOp : Stablehlo_Unary<"exponential">;
def Stablehlo_Expm1Op : Stablehlo_Unary<"exponential_minus_one">;
def Stablehlo_FloorOp : Stablehlo_Unary<"floor">;
def Stablehlo_ImagOp : Stablehlo_Unary<"imag">;
def Stablehlo_IsFiniteOp : Stablehlo_Unary<"is_finite">;
def Stablehlo_Log1pOp : Stablehlo_Unary<"log_plus_one">;
def Stablehlo_LogOp : Stablehlo_Unary<"log">;
def Stablehlo_LogisticOp : Stablehlo_Unary<"logistic">;
def Stablehlo_NegateOp : Stablehlo_Unary<"negate">;
def Stablehlo_NotOp : Stablehlo_Unary<"not">;
def Stablehlo_PopcntOp : Stablehlo_Unary<"popcnt">;
def Stablehlo_RealOp : Stablehlo_Unary<"real">;
def Stablehlo_RoundAwayOp : Stablehlo_Unary<"round_nearest_afz">;
def Stablehlo_RoundEvenOp : Stablehlo_Unary<"round_nearest_even">;
def Stablehlo_RsqrtOp : Stablehlo_Unary<"rsqrt">;
def Stablehlo_SignOp : Stablehlo_Unary<"sign">;
def Stablehlo_SineOp : Stablehlo_Unary<"sine">;
def Stablehlo_SqrtOp : Stablehlo_Unary<"sqrt">;
def Stablehlo_TanOp : Stablehlo_Unary<"tan">;
def Stablehlo_TanhOp : Stablehlo_Unary<"tanh">;

def Stablehlo_AddOp : Stablehlo_Binary<"add">;
def Stablehlo_AndOp : Stablehlo_Binary<"and">;
def Stablehlo_Atan2Op : Stablehlo_Binary<"atan2">;
def Stablehlo_ComplexOp : Stablehlo_Binary<"complex">;
def Stablehlo_DivideOp : Stablehlo_Binary<"divide">;
def Stablehlo_MaximumOp : Stablehlo_Binary<"maximum">;
def Stablehlo_MinimumOp : Stablehlo_Binary<"minimum">;
def Stablehlo_MultiplyOp : Stablehlo_Binary<"multiply">;
def Stablehlo_OrOp : Stablehlo_Binary<"or">;
def Stablehlo_PowerOp : Stablehlo_Binary<"power">;
def Stablehlo_RemainderOp : Stablehlo_Binary<"remainder">;
def Stablehlo_ShiftLeftOp : Stablehlo_Binary<"shift_left">;
def Stablehlo_ShiftRightArithmeticOp : Stablehlo_Binary<"shift_right_arithmetic">;
def Stablehlo_ShiftRightLogicalOp : Stablehlo_Binary<"shift_right_logical">;
def Stablehlo_SubtractOp : Stablehlo_Binary<"subtract">;
def Stablehlo_XorOp : Stablehlo_Binary<"xor">;

def Stablehlo_ClampOp : Stablehlo_Elementwise<"clamp",
    (ins AnyRankedTensor:$min, AnyRankedTensor:$operand, AnyRankedTensor:$max)>;
def Stablehlo_SelectOp : Stablehlo_Elementwise<"select",
    (ins RankedTensorOf<[I1]>:$pred, AnyRankedTensor:$on_true,
         AnyRankedTensor:$on_false)>;

def Stablehlo_CompareOp : Stablehlo_Op<"compare", [Pointwise]> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       Stablehlo_ChoiceAttr:$comparison_direction,
                       OptionalAttr<Stablehlo_ChoiceAttr>:$compare_type);
  let assemblyFormat = [{
    custom<Case>($comparison_direction, "\"comparison_direction\"") `,` $lhs `,` $rhs
    (`,` custom<Ordering>($compare_type)^)?
  }] # signature;
}

def Stablehlo_ReducePrecisionOp : Stablehlo_Op<"reduce_precision", [Pointwise]> {
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$operand,
                       ConfinedAttr<I32Attr, [IntMinValue<1>]>:$exponent_bits,
                       ConfinedAttr<I32Attr, [IntMinValue<0>]>:$mantissa_bits);
  let assemblyFormat =
      "$operand `,` `format` `=` custom<Format>($exponent_bits, $mantissa_bits) "
      "attr-dict `:` custom<ShortSignature>(type($operand), type($result))";
}

def Stablehlo_MapOp : Stablehlo_Op<"map", [Pointwise]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       DenseI64ArrayAttr:$dimensions);
  let regions = (region SizedRegion<1>:$computation);
}

//===----------------------------------------------------------------------===//
// Making and moving data
//===----------------------------------------------------------------------===//

def Stablehlo_ConstantOp
    : Stablehlo_Op<"constant", [AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "attr-dict $value";
}

def Stablehlo_IotaOp : Stablehlo_Op<"iota"> {
  let arguments = (ins I64Attr:$iota_dimension);
  let assemblyFormat = "`dim` `=` $iota_dimension attr-dict `:` type($result)";
}

def Stablehlo_BroadcastInDimOp : Stablehlo_Op<"broadcast_in_dim"> {
  let arguments = (ins AnyRankedTensor:$operand,
                       DenseI64ArrayAttr:$broadcast_dimensions);
  let assemblyFormat = "$operand `,` `dims` `=` $broadcast_dimensions" # signature;
}

def Stablehlo_ReshapeOp : Stablehlo_Op<"reshape"> {
  let arguments = (ins AnyRankedTensor:$operand);
  let assemblyFormat = "$operand" # signature;
}

def Stablehlo_TransposeOp : Stablehlo_Op<"transpose"> {
  let arguments = (ins AnyRankedTensor:$operand, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$operand `,` `dims` `=` $permutation" # signature;
}

def Stablehlo_ReverseOp : Stablehlo_Op<"reverse"> {
  let arguments = (ins AnyRankedTensor:$operand, DenseI64ArrayAttr:$dimensions);
  let assemblyFormat = "$operand `,` `dims` `=` $dimensions attr-dict `:` "
      "custom<ShortSignature>(type($operand), type($result))";
}

def Stablehlo_SliceOp : Stablehlo_Op<"slice"> {
  let arguments = (ins AnyRankedTensor:$operand,
                       DenseI64ArrayAttr:$start_indices,
                       DenseI64ArrayAttr:$limit_indices,
                       DenseI64ArrayAttr:$strides);
  let assemblyFormat =
      "$operand custom<Ranges>($start_indices, $limit_indices, $strides)"
      # signature;
}

def Stablehlo_DynamicSliceOp : Stablehlo_Op<"dynamic_slice"> {
  let arguments = (ins AnyRankedTensor:$operand,
                       Variadic<AnyRankedTensor>:$start_indices,
                       DenseI64ArrayAttr:$slice_sizes);
  let assemblyFormat = [{
    $operand `,` custom<LeadingOperands>($start_indices) `sizes` `=` $slice_sizes
  }] # signature;
}

def Stablehlo_DynamicUpdateSliceOp : Stablehlo_Op<"dynamic_update_slice"> {
  let arguments = (ins AnyRankedTensor:$operand, AnyRankedTensor:$update,
                       Variadic<AnyRankedTensor>:$start_indices);
  let assemblyFormat = "operands" # signature;
}

def Stablehlo_ConcatenateOp : Stablehlo_Op<"concatenate"> {
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$dimension);
  let assemblyFormat =
      "custom<LeadingOperands>($inputs) `dim` `=` $dimension" # signature;
}

def Stablehlo_PadOp : Stablehlo_Op<"pad"> {
  let arguments = (ins AnyRankedTensor:$operand, AnyRankedTensor:$padding_value,
                       DenseI64ArrayAttr:$edge_padding_low,
                       DenseI64ArrayAttr:$edge_padding_high,
                       DenseI64ArrayAttr:$interior_padding);
  let assemblyFormat = [{
    $operand `,` $padding_value `,` `low` `=` $edge_padding_low `,`
    `high` `=` $edge_padding_high `,` `interior` `=` $interior_padding
  }] # signature;
}

def Stablehlo_GatherOp : Stablehlo_Op<"gather"> {
  let arguments = (ins AnyRankedTensor:$operand,
                       RankedTensorOf<[AnyInteger]>:$start_indices,
                       Stablehlo_RecordAttr:$dimension_numbers,
                       DenseI64ArrayAttr:$slice_sizes,
                       OptionalAttr<BoolAttr>:$indices_are_sorted);
}

def Stablehlo_ScatterOp : Stablehlo_Op<"scatter", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       RankedTensorOf<[AnyInteger]>:$scatter_indices,
                       Variadic<AnyRankedTensor>:$updates,
                       Stablehlo_RecordAttr:$scatter_dimension_numbers,
                       OptionalAttr<BoolAttr>:$indices_are_sorted,
                       OptionalAttr<BoolAttr>:$unique_indices);
  let results = (outs Variadic<AnyRankedTensor>);
  let regions = (region SizedRegion<1>:$body);
}

//===----------------------------------------------------------------------===//
// Contractions and reductions
//===----------------------------------------------------------------------===//

def Stablehlo_DotGeneralOp : Stablehlo_Op<"dot_general"> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       Stablehlo_RecordAttr:$dot_dimension_numbers,
                       OptionalAttr<ArrayAttr>:$precision_config,
                       OptionalAttr<Stablehlo_RecordAttr>:$algorithm);
  let assemblyFormat = [{
    $lhs `,` $rhs `` custom<DotOptions>($dot_dimension_numbers,
                                        $precision_config, $algorithm)
  }] # signature;
}

defvar ConvolutionAttributes = (ins
    OptionalAttr<DenseI64ArrayAttr>:$window_strides,
    OptionalAttr<I64ElementsAttr>:$padding,
    OptionalAttr<DenseI64ArrayAttr>:$lhs_dilation,
    OptionalAttr<DenseI64ArrayAttr>:$rhs_dilation,
    OptionalAttr<DenseBoolArrayAttr>:$window_reversal,
    Stablehlo_RecordAttr:$dimension_numbers,
    I64Attr:$feature_group_count,
    I64Attr:$batch_group_count,
    OptionalAttr<ArrayAttr>:$precision_config);

def Stablehlo_ConvolutionOp : Stablehlo_Op<"convolution"> {
  let arguments = !con((ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs),
                       ConvolutionAttributes);
  let assemblyFormat = [{
    `(` operands `)` `dim_numbers` `=` custom<ConvDimensions>($dimension_numbers)
    `,` `window` `=` custom<Window>($window_strides, $padding, $lhs_dilation,
                                    $rhs_dilation, $window_reversal)
  }] # signature;
}

class Stablehlo_Reduction<string mnemonic, dag attributes>
    : Stablehlo_Op<mnemonic, [SameVariadicOperandSize]> {
  let arguments = !con((ins Variadic<AnyRankedTensor>:$inputs,
                            Variadic<AnyRankedTensor>:$init_values), attributes);
  let results = (outs Variadic<AnyRankedTensor>);
  let regions = (region SizedRegion<1>:$body);
}

def Stablehlo_ReduceOp
    : Stablehlo_Reduction<"reduce", (ins DenseI64ArrayAttr:$dimensions)> {
  let hasCustomAssemblyFormat = 1;
}

def Stablehlo_ReduceWindowOp : Stablehlo_Reduction<"reduce_window",
    (ins DenseI64ArrayAttr:$window_dimensions,
         OptionalAttr<DenseI64ArrayAttr>:$window_strides,
         OptionalAttr<DenseI64ArrayAttr>:$base_dilations,
         OptionalAttr<DenseI64ArrayAttr>:$window_dilations,
         OptionalAttr<I64ElementsAttr>:$padding)>;

def Stablehlo_SelectAndScatterOp : Stablehlo_Op<"select_and_scatter"> {
  let arguments = (ins AnyRankedTensor:$operand, AnyRankedTensor:$source,
                       AnyRankedTensor:$init_value,
                       OptionalAttr<DenseI64ArrayAttr>:$window_dimensions,
                       OptionalAttr<DenseI64ArrayAttr>:$window_strides,
                       OptionalAttr<I64ElementsAttr>:$padding);
  let regions = (region SizedRegion<1>:$select, SizedRegion<1>:$scatter);
}

def Stablehlo_SortOp : Stablehlo_Op<"sort"> {
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       DefaultValuedOptionalAttr<I64Attr, "-1">:$dimension,
                       OptionalAttr<BoolAttr>:$is_stable);
  let results = (outs Variadic<AnyRankedTensor>);
  let regions = (region SizedRegion<1>:$comparator);
}

//===----------------------------------------------------------------------===//
// Linear algebra, normalization and random numbers
//===----------------------------------------------------------------------===//

def Stablehlo_FftOp : Stablehlo_Op<"fft"> {
  let arguments = (ins AnyRankedTensor:$operand, Stablehlo_ChoiceAttr:$fft_type,
                       DenseI64ArrayAttr:$fft_length);
  let assemblyFormat = [{
    $operand `,` `type` `=` custom<Case>($fft_type, "\"fft_type\"") `,`
    `length` `=` $fft_length
  }] # signature;
}

def Stablehlo_CholeskyOp : Stablehlo_Op<"cholesky"> {
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$a,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$lower);
  let assemblyFormat = "$a (`,` `lower` `=` $lower^)? attr-dict `:` "
                       "custom<ShortSignature>(type($a), type($result))";
}

def Stablehlo_TriangularSolveOp : Stablehlo_Op<"triangular_solve"> {
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$a,
                       RankedTensorOf<[AnyFloat]>:$b, BoolAttr:$left_side,
                       BoolAttr:$lower, BoolAttr:$unit_diagonal,
                       Stablehlo_ChoiceAttr:$transpose_a);
}

class Stablehlo_BatchNorm<string mnemonic, dag operands>
    : Stablehlo_Op<mnemonic> {
  let arguments = !con(operands, (ins F32Attr:$epsilon, I64Attr:$feature_index));
  let results = (outs Variadic<AnyRankedTensor>);
}

defvar Reals = RankedTensorOf<[AnyFloat]>;
def Stablehlo_BatchNormInferenceOp : Stablehlo_BatchNorm<"batch_norm_inference",
    (ins Reals:$input, Reals:$scale, Reals:$offset, Reals:$mean, Reals:$variance)>;
def Stablehlo_BatchNormTrainingOp : Stablehlo_BatchNorm<"batch_norm_training",
    (ins Reals:$input, Reals:$scale, Reals:$offset)>;
def Stablehlo_BatchNormGradOp : Stablehlo_BatchNorm<"batch_norm_grad",
    (ins Reals:$input, Reals:$scale, Reals:$mean, Reals:$variance,
         Reals:$grad_output)>;

def Stablehlo_RngBitGeneratorOp : Stablehlo_Op<"rng_bit_generator"> {
  let arguments = (ins AnyRankedTensor:$initial_state,
                       Stablehlo_ChoiceAttr:$rng_algorithm);
  let results = (outs AnyRankedTensor:$output_state, AnyRankedTensor:$output);
  let assemblyFormat = [{
    $initial_state `,` `algorithm` `=` custom<Case>($rng_algorithm, "\"rng_algorithm\"")
  }] # signature;
}

def Stablehlo_RngOp : Stablehlo_Op<"rng"> {
  let arguments = (ins AnyRankedTensor:$a, AnyRankedTensor:$b,
                       AnyRankedTensor:$shape,
                       Stablehlo_ChoiceAttr:$rng_distribution);
  let assemblyFormat = [{
    $a `,` $b `,` $shape `,` `distribution` `=`
    custom<Case>($rng_distribution, "\"rng_distribution\"")
  }] # signature;
}

//===----------------------------------------------------------------------===//
// Shapes that are operands
//===----------------------------------------------------------------------===//

def Stablehlo_GetDimensionSizeOp : Stablehlo_Op<"get_dimension_size"> {
  let arguments = (ins AnyRankedTensor:$operand, I64Attr:$dimension);
  let assemblyFormat = "$operand `,` `dim` `=` $dimension" # signature;
}

def Stablehlo_SetDimensionSizeOp : Stablehlo_Op<"set_dimension_size"> {
  let arguments = (ins AnyRankedTensor:$operand, AnyRankedTensor:$size,
                       I64Attr:$dimension);
  let assemblyFormat = "$operand `,` $size `,` `dim` `=` $dimension" # signature;
}

def Stablehlo_DynamicBroadcastInDimOp : Stablehlo_Op<"dynamic_broadcast_in_dim"> {
  let arguments = (ins AnyRankedTensor:$operand, AnyRankedTensor:$shape,
                       DenseI64ArrayAttr:$broadcast_dimensions,
                       OptionalAttr<DenseI64ArrayAttr>:$known_expanding_dimensions,
                       OptionalAttr<DenseI64ArrayAttr>:$known_nonexpanding_dimensions);
  let assemblyFormat =
      "$operand `,` $shape `,` `dims` `=` $broadcast_dimensions" # signature;
}

def Stablehlo_DynamicIotaOp : Stablehlo_Op<"dynamic_iota"> {
  let arguments = (ins AnyRankedTensor:$shape, I64Attr:$iota_dimension);
  let assemblyFormat = "$shape `,` `dim` `=` $iota_dimension" # signature;
}

class Stablehlo_OnlyOperands<string mnemonic, list<string> names>
    : Stablehlo_Op<mnemonic> {
  let arguments = !dag(ins, !listsplat(AnyRankedTensor, !size(names)), names);
  let assemblyFormat = "operands" # signature;
}

def Stablehlo_DynamicReshapeOp
    : Stablehlo_OnlyOperands<"dynamic_reshape", ["operand", "shape"]>;
def Stablehlo_DynamicPadOp : Stablehlo_OnlyOperands<"dynamic_pad",
    ["operand", "padding_value", "low", "high", "interior"]>;
def Stablehlo_RealDynamicSliceOp : Stablehlo_OnlyOperands<"real_dynamic_slice",
    ["operand", "starts", "limits", "strides"]>;

def Stablehlo_DynamicGatherOp : Stablehlo_Op<"dynamic_gather"> {
  let arguments = (ins AnyRankedTensor:$operand,
                       RankedTensorOf<[AnyInteger]>:$start_indices,
                       AnyRankedTensor:$slice_sizes,
                       Stablehlo_RecordAttr:$dimension_numbers,
                       OptionalAttr<BoolAttr>:$indices_are_sorted);
}

def Stablehlo_DynamicConvOp : Stablehlo_Op<"dynamic_conv"> {
  let arguments = !con((ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                            AnyRankedTensor:$edges), ConvolutionAttributes);
}

//===----------------------------------------------------------------------===//
// Older spellings
//===----------------------------------------------------------------------===//

def Stablehlo_BroadcastOp : Stablehlo_Op<"broadcast"> {
  let arguments = (ins AnyRankedTensor:$operand,
                       DenseI64ArrayAttr:$broadcast_sizes);
  let assemblyFormat = "$operand `,` `sizes` `=` $broadcast_sizes" # signature;
}

def Stablehlo_DotOp : Stablehlo_Op<"dot"> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       OptionalAttr<ArrayAttr>:$precision_config);
  let assemblyFormat =
      "$lhs `,` $rhs (`,` `precision` `=` custom<Precisions>($precision_config)^)?"
      # signature;
}

def Stablehlo_EinsumOp : Stablehlo_Op<"einsum"> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       StrAttr:$einsum_config);
  let assemblyFormat = "$lhs `,` $rhs `,` `config` `=` $einsum_config" # signature;
}

def Stablehlo_UnaryEinsumOp : Stablehlo_Op<"unary_einsum"> {
  let arguments = (ins AnyRankedTensor:$operand, StrAttr:$einsum_config);
  let assemblyFormat = "$operand `,` `config` `=` $einsum_config" # signature;
}

def Stablehlo_TorchIndexSelectOp : Stablehlo_Op<"torch_index_select"> {
  let arguments = (ins AnyRankedTensor:$operand,
                       RankedTensorOf<[AnyInteger]>:$index, I64Attr:$dim,
                       I64Attr:$batch_dims);
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

class Stablehlo_Collective<string mnemonic, dag own = (ins)>
    : Stablehlo_Op<mnemonic> {
  let arguments = !con((ins Variadic<AnyRankedTensor>:$inputs,
                            OptionalAttr<Stablehlo_RecordAttr>:$channel_handle),
                       own);
  let results = (outs Variadic<AnyRankedTensor>);
}

defvar Groups = (ins I64ElementsAttr:$replica_groups,
                     UnitAttr:$use_global_device_ids);
def Stablehlo_AllGatherOp : Stablehlo_Collective<"all_gather",
    !con(Groups, (ins I64Attr:$all_gather_dim))>;
def Stablehlo_AllToAllOp : Stablehlo_Collective<"all_to_all",
    !con(Groups, (ins I64Attr:$split_dimension, I64Attr:$concat_dimension,
                      I64Attr:$split_count))>;
def Stablehlo_CollectiveBroadcastOp
    : Stablehlo_Collective<"collective_broadcast", Groups>;
def Stablehlo_CollectivePermuteOp : Stablehlo_Collective<"collective_permute",
    (ins I64ElementsAttr:$source_target_pairs)>;
def Stablehlo_CrossReplicaSumOp
    : Stablehlo_Collective<"cross-replica-sum", Groups>;
let regions = (region SizedRegion<1>:$computation) in {
  def Stablehlo_AllReduceOp : Stablehlo_Collective<"all_reduce", Groups>;
  def Stablehlo_ReduceScatterOp : Stablehlo_Collective<"reduce_scatter",
      !con(Groups, (ins I64Attr:$scatter_dimension))>;
}

let assemblyFormat = "attr-dict `:` type($result)" in {
  def Stablehlo_PartitionIdOp : Stablehlo_Op<"partition_id">;
  def Stablehlo_ReplicaIdOp : Stablehlo_Op<"replica_id">;
}

//===----------------------------------------------------------------------===//
// Control flow, tuples and tokens
//===----------------------------------------------------------------------===//

def Stablehlo_WhileOp : Stablehlo_Op<"while"> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>);
  let regions = (region SizedRegion<1>:$cond, SizedRegion<1>:$body);
  let hasVerifier = 1;
  let hasCustomAssemblyFormat = 1;
}

def Stablehlo_IfOp : Stablehlo_Op<"if"> {
  let arguments = (ins 0DTensorOf<[I1]>:$pred);
  let results = (outs Variadic<AnyType>);
  let regions = (region SizedRegion<1>:$true_branch,
                        SizedRegion<1>:$false_branch);
}

def Stablehlo_CaseOp : Stablehlo_Op<"case"> {
  let arguments = (ins 0DTensorOf<[I32]>:$index);
  let results = (outs Variadic<AnyType>);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
}

def Stablehlo_TupleOp : Stablehlo_Op<"tuple"> {
  let arguments = (ins Variadic<AnyType>:$values);
  let results = (outs AnyTuple:$result);
  let assemblyFormat =
      "$values attr-dict `:` custom<TupleType>(type($values), type($result))";
}

def Stablehlo_GetTupleElementOp : Stablehlo_Op<"get_tuple_element"> {
  let arguments = (ins AnyTuple:$tuple, I32Attr:$index);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$tuple `[` $index `]`" # signature;
}

def Stablehlo_AfterAllOp : Stablehlo_Op<"after_all"> {
  let arguments = (ins Variadic<Stablehlo_TokenType>:$inputs);
  let results = (outs Stablehlo_TokenType:$result);
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = ElementwiseSyntax;
}

def Stablehlo_CreateTokenOp : Stablehlo_Op<"create_token"> {
  let results = (outs Stablehlo_TokenType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Stablehlo_ReturnOp : Stablehlo_Op<"return", [Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let results = (outs);
  let assemblyFormat = "$values attr-dict (`:` type($values)^)?";
}

//===----------------------------------------------------------------------===//
// Calls and annotations
//===----------------------------------------------------------------------===//

def Stablehlo_CompositeOp : Stablehlo_Op<"composite"> {
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$name,
                       FlatSymbolRefAttr:$decomposition);
  let results = (outs Variadic<AnyType>);
  let assemblyFormat = "$name $inputs" # signature;
}

def Stablehlo_CustomCallOp : Op<Stablehlo_Dialect, "custom_call"> {
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$call_target_name,
                       OptionalAttr<AnyAttr>:$backend_config,
                       OptionalAttr<ArrayAttr>:$output_operand_aliases);
  let results = (outs Variadic<AnyType>);
  // `inline-calls` puts the first of `called_computations` here.
  let regions = (region VariadicRegion<SizedRegion<1>>:$called);
  let assemblyFormat =
      "custom<Symbol>($call_target_name) `(` $inputs `)` attr-dict `:` "
      "functional-type(operands, results) $called";
}

def Stablehlo_OptimizationBarrierOp
    : Stablehlo_Op<"optimization_barrier",
                   [RangedTypesMatchWith<"", "inputs", "outputs", "$_self">]> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = "attr-dict ($inputs^ `:` type($inputs)):(`(` `)`)?";
}

include "ir/Chlo.td"
include "ir/Sdy.td"
