#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Changes the attributes of a function's arguments and results, all at once
/// when it is destroyed. MLIR keeps a new copy of the whole list for every
/// single change, which is quadratic in time and memory.
class SignatureAttrs {
public:
  explicit SignatureAttrs(func::FuncOp function) : function(function) {
    for (unsigned i = 0; i < function.getNumArguments(); ++i)
      arguments.emplace_back(function.getArgAttrDict(i));
    for (unsigned i = 0; i < function.getNumResults(); ++i)
      results.emplace_back(function.getResultAttrDict(i));
  }
  SignatureAttrs(const SignatureAttrs &) = delete;
  ~SignatureAttrs() {
    auto dictionariesOf = [&](ArrayRef<NamedAttrList> lists) {
      return llvm::map_to_vector(lists, [&](const NamedAttrList &list) {
        return list.getDictionary(function.getContext());
      });
    };
    function.setAllArgAttrs(dictionariesOf(arguments));
    function.setAllResultAttrs(dictionariesOf(results));
  }

  void eraseEverywhere(StringRef name) {
    for (NamedAttrList &list : llvm::concat<NamedAttrList>(arguments, results))
      list.erase(name);
  }

  std::vector<NamedAttrList> arguments, results;

private:
  func::FuncOp function;
};

} // namespace tpuc
