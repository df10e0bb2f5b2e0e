#pragma once

/// `cf.assert` becomes a kernel that computes whether the condition holds
/// everywhere, and a `tpu.check` of its result in the graph. So no later pass
/// meets an op with an effect in the body of a generic.

#include "compiler/Machine.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace tpuc {

bool holdsAssertion(Operation *op);

/// Makes each assertion of a branch hold wherever its side is not taken, so
/// that both sides can be computed.
void guardAssertions(scf::IfOp branch);

/// `holds` is a tensor of one bool. The check goes before `place`, or else
/// where the assertion was.
void replaceByCheck(cf::AssertOp assertion, Value holds,
                    Operation *place = nullptr);

/// Replaces the assertions that stand directly in the body, which must capture
/// no scalar. Those that depend on a running result stay.
void hoistAssertions(linalg::GenericOp generic);

LogicalResult refuseAssertionsLeftIn(func::FuncOp graph);

} // namespace tpuc
