import os

import lit.formats

config.name = "tpuc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = lit_config.params["output"]
config.environment["PATH"] = os.pathsep.join(
    [lit_config.params["bin"], lit_config.params["llvm_bin"], os.environ["PATH"]]
)
config.substitutions.append(("%leaves-alone", "%S/leaves-alone %s"))
