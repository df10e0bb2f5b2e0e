// StableHLO and CHLO, written from their specification, and as much of Shardy
// as a program for one chip carries. `stablehlo-to-linalg` checks the ops'
// attributes against their shapes.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Stablehlo_Dialect : Dialect {
  let name = "stablehlo";
  let cppNamespace = "::tpuc::stablehlo";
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

class Stablehlo_Op<string mnemonic, list<Trait> traits = []>
    : Op<Stablehlo_Dialect, mnemonic, traits # [Pure]> {
  let results = (outs AnyRankedTensor:$result);
  string signature = " attr-dict `:` functional-type(operands, results)";
}

//===----------------------------------------------------------------------===//
// Elementwise
//===----------------------------------------------------------------------===//

class Stablehlo_Elementwise<string mnemonic, dag operands>
    : Stablehlo_Op<mnemonic> {
  let arguments = operands;
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = [{
    ParseResult $cppClass::parse(OpAsmParser &parser, OperationState &state) {
      return parseElementwise(parser, state);
    }
    void $cppClass::print(OpAsmPrinter &printer) {
      printElementwise(printer, *this);
    }
  }];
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
def Stablehlo_IsFiniteOp : Stablehlo_Unary<"is_finite">;
def Stablehlo_Log1pOp : Stablehlo_Unary<"log_plus_one">;
def Stablehlo_LogOp : Stablehlo_Unary<"log">;
def Stablehlo_LogisticOp : Stablehlo_Unary<"logistic">;
def Stablehlo_NegateOp : Stablehlo_Unary<"negate">;
def Stablehlo_NotOp : Stablehlo_Unary<"not">;
def Stablehlo_PopcntOp : Stablehlo_Unary<"popcnt">;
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

def Stablehlo_CompareOp : Stablehlo_Op<"compare"> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       Stablehlo_ChoiceAttr:$comparison_direction,
                       OptionalAttr<Stablehlo_ChoiceAttr>:$compare_type);
  let assemblyFormat = [{
    custom<Direction>($comparison_direction) `,` $lhs `,` $rhs
    (`,` custom<Ordering>($compare_type)^)?
  }] # signature;
}

def Stablehlo_ReducePrecisionOp : Stablehlo_Op<"reduce_precision"> {
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$operand,
                       ConfinedAttr<I32Attr, [IntMinValue<1>]>:$exponent_bits,
                       ConfinedAttr<I32Attr, [IntMinValue<0>]>:$mantissa_bits);
  let assemblyFormat =
      "$operand `,` `format` `=` custom<Format>($exponent_bits, $mantissa_bits) "
      "attr-dict `:` custom<ShortSignature>(type($operand), type($result))";
}

class Chlo_Unary<string mnemonic> : Op<Chlo_Dialect, mnemonic, [Pure]> {
  let arguments = (ins AnyRankedTensor:$operand);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$operand attr-dict `:` type($operand) `->` type($result)";
}

class Chlo_Binary<string mnemonic> : Op<Chlo_Dialect, mnemonic, [Pure]> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}

def Chlo_AcosOp : Chlo_Unary<"acos">;
def Chlo_AcoshOp : Chlo_Unary<"acosh">;
def Chlo_AsinOp : Chlo_Unary<"asin">;
def Chlo_AsinhOp : Chlo_Unary<"asinh">;
def Chlo_AtanOp : Chlo_Unary<"atan">;
def Chlo_AtanhOp : Chlo_Unary<"atanh">;
def Chlo_BesselI1EOp : Chlo_Unary<"bessel_i1e">;
def Chlo_CoshOp : Chlo_Unary<"cosh">;
def Chlo_DigammaOp : Chlo_Unary<"digamma">;
def Chlo_ErfOp : Chlo_Unary<"erf">;
def Chlo_ErfInvOp : Chlo_Unary<"erf_inv">;
def Chlo_ErfcOp : Chlo_Unary<"erfc">;
def Chlo_IsInfOp : Chlo_Unary<"is_inf">;
def Chlo_IsNegInfOp : Chlo_Unary<"is_neg_inf">;
def Chlo_IsPosInfOp : Chlo_Unary<"is_pos_inf">;
def Chlo_LgammaOp : Chlo_Unary<"lgamma">;
def Chlo_SinhOp : Chlo_Unary<"sinh">;
def Chlo_SquareOp : Chlo_Unary<"square">;
def Chlo_TanOp : Chlo_Unary<"tan">;

def Chlo_NextAfterOp : Chlo_Binary<"next_after">;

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

def Stablehlo_ConvolutionOp : Stablehlo_Op<"convolution"> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       OptionalAttr<DenseI64ArrayAttr>:$window_strides,
                       OptionalAttr<I64ElementsAttr>:$padding,
                       OptionalAttr<DenseI64ArrayAttr>:$lhs_dilation,
                       OptionalAttr<DenseI64ArrayAttr>:$rhs_dilation,
                       OptionalAttr<DenseBoolArrayAttr>:$window_reversal,
                       Stablehlo_RecordAttr:$dimension_numbers,
                       I64Attr:$feature_group_count,
                       I64Attr:$batch_group_count,
                       OptionalAttr<ArrayAttr>:$precision_config);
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

def Chlo_TopKOp : Op<Chlo_Dialect, "top_k", [Pure]> {
  let arguments = (ins AnyRankedTensor:$operand, I64Attr:$k);
  let results = (outs AnyRankedTensor:$values, AnyRankedTensor:$indices);
  let assemblyFormat = [{
    `(` $operand `,` `k` `=` $k `)` attr-dict `:` type($operand)
    `->` `(` type($values) `,` type($indices) `)`
  }];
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
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$call_target_name);
  let results = (outs Variadic<AnyType>);
  let assemblyFormat =
      "custom<Symbol>($call_target_name) `(` $inputs `)` attr-dict `:` "
      "functional-type(operands, results)";
}

def Stablehlo_OptimizationBarrierOp
    : Stablehlo_Op<"optimization_barrier",
                   [RangedTypesMatchWith<"", "inputs", "outputs", "$_self">]> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = "attr-dict $inputs `:` type($inputs)";
}

def Sdy_MeshOp : Op<Sdy_Dialect, "mesh"> {
  let arguments = (ins StrAttr:$sym_name, AnyAttr:$mesh);
  let assemblyFormat =
      "custom<Symbol>($sym_name) `=` custom<Verbatim>($mesh) attr-dict";
}

def Sdy_ShardingConstraintOp : Op<Sdy_Dialect, "sharding_constraint",
                                  [Pure, AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins AnyRankedTensor:$input, AnyAttr:$sharding);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      "$input custom<Verbatim>($sharding) attr-dict `:` type($input)";
}
