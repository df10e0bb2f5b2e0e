#pragma once

/// Passes say here why they declined an optimization. `tpuc --explain` prints
/// these remarks, and so does `tpu-opt --remarks-filter=TOPIC`.

#include "compiler/ir/Machine.h"

#include "mlir/IR/Remarks.h"

namespace tpuc {

/// Whether anyone listens, for explanations that take work to find.
inline bool wantsExplanations(Operation *op) {
  return op->getContext()->getRemarkEngine() != nullptr;
}

/// `topic` is a literal, such as "fusion".
inline void explain(Operation *op, StringRef topic, const Twine &message) {
  if (wantsExplanations(op))
    remark::missed(op->getLoc(),
                   remark::RemarkOpts::name("declined").category(topic))
        << StringRef(message.str());
}

} // namespace tpuc
