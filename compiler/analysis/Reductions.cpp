#include "compiler/analysis/Reductions.h"

namespace tpuc {

std::optional<Combiner> Combiner::of(linalg::LinalgOp op, unsigned result) {
  Value accumulator = op.getRegionOutputArgs()[result];
  Operation *operation =
      op.getBlock()->getTerminator()->getOperand(result).getDefiningOp();
  if (!operation || !operation->hasOneUse() || !accumulator.hasOneUse() ||
      *accumulator.user_begin() != operation)
    return std::nullopt;
  std::optional<AluOp> alu =
      llvm::TypeSwitch<Operation *, std::optional<AluOp>>(operation)
          .Case<arith::AddFOp, arith::AddIOp>([](auto) { return AluOp::Add; })
          .Case<arith::MulFOp, arith::MulIOp>([](auto) { return AluOp::Mul; })
          .Case<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(
              [](auto) { return AluOp::Min; })
          .Case<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(
              [](auto) { return AluOp::Max; })
          .Case([](arith::AndIOp) { return AluOp::And; })
          .Case([](arith::OrIOp) { return AluOp::Or; })
          .Case([](arith::XOrIOp) { return AluOp::Xor; })
          .Default(std::nullopt);
  // In memory a bool is 0 or 1, where i1 arithmetic wraps and has a sign.
  if (!alu || (accumulator.getType().isInteger(1) &&
               isa<arith::AddIOp, arith::MinSIOp, arith::MaxSIOp>(operation)))
    return std::nullopt;
  return Combiner{
      *alu, isa<arith::MinUIOp, arith::MaxUIOp>(operation), operation,
      operation->getOperand(operation->getOperand(0) == accumulator ? 1 : 0)};
}

bool reducesInOrder(linalg::LinalgOp op) {
  return op.getNumReductionLoops() > 0 &&
         llvm::any_of(llvm::enumerate(op.getDpsInitsMutable()), [&](auto init) {
           return !op.getMatchingIndexingMap(&init.value()).isPermutation() &&
                  !Combiner::of(op, init.index());
         });
}

std::optional<Contraction> Contraction::of(linalg::LinalgOp op) {
  std::optional<Combiner> sum =
      op.getNumDpsInits() == 1 ? Combiner::of(op, 0) : std::nullopt;
  if (!sum || sum->op != AluOp::Add)
    return std::nullopt;
  Operation *product = sum->value.getDefiningOp();
  Type type = sum->value.getType();
  if (!isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) ||
      !(type.isF32() || type.isInteger(32)))
    return std::nullopt;

  Contraction contraction{};
  for (auto [factor, operand] :
       llvm::zip(contraction.factors, product->getOperands())) {
    Operation *widening = operand.getDefiningOp();
    if (widening &&
        !isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(widening))
      return std::nullopt;
    auto argument =
        dyn_cast<BlockArgument>(widening ? widening->getOperand(0) : operand);
    if (!argument || argument.getOwner() != op.getBlock())
      return std::nullopt;
    factor = {op.getMatchingOpOperand(argument),
              elementTypeOf(argument.getType(),
                            isa_and_nonnull<arith::ExtUIOp>(widening))};
    if (!tpusim::contains(tpusim::types::matrix, factor.type))
      return std::nullopt;
  }
  return contraction;
}

} // namespace tpuc
