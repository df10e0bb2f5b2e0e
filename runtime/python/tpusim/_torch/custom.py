"""The operator `tpusim::kernel`. It carries a whole kernel, so that an export needs no more."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tpusim._errors import BadInput
from tpusim._torch.graph import TYPE_NAMES, Shape, Value, quoted
from tpusim._torch.registry import LOWERINGS, Call

_FORMAT = 1
_DTYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}


@dataclass(frozen=True)
class Description:
    name: str
    serial: int
    """Keeps equal kernels apart, whose backwards may differ."""
    mosaic: str
    outputs: list[tuple[Shape, torch.dtype]]
    aliases: dict[int, int]
    vmem_limit_bytes: int | None

    def spell(self) -> str:
        outputs = [(shape, TYPE_NAMES[dtype]) for shape, dtype in self.outputs]
        return json.dumps({"format": _FORMAT, **vars(self), "outputs": outputs})

    @staticmethod
    def parse(text: str) -> "Description":
        fields = json.loads(text)
        if (found := fields.pop("format")) != _FORMAT:
            raise BadInput(f"a kernel has format {found}, which needs a newer tpusim")
        fields["outputs"] = [(tuple(shape), _DTYPES[name]) for shape, name in fields["outputs"]]
        fields["aliases"] = {int(source): int(dest) for source, dest in fields["aliases"].items()}
        return Description(**fields)


@torch.library.custom_op("tpusim::kernel", mutates_args=(), device_types="cuda")
def kernel_operator(inputs: list[Tensor], description: str) -> list[Tensor]:
    raise BadInput("a kernel runs on the device 'tpu', or on the CPU")


@kernel_operator.register_fake
def _allocate(inputs: list[Tensor], description: str) -> list[Tensor]:
    outputs = Description.parse(description).outputs
    return [inputs[0].new_empty(shape, dtype=dtype) for shape, dtype in outputs]


def _lower(call: Call, inputs: Sequence[Value], description: str) -> list[Value]:
    kernel = Description.parse(description)
    config = {
        "custom_call_config": {"body": base64.b64encode(kernel.mosaic.encode()).decode()},
        "scoped_memory_configs": [{"size": kernel.vmem_limit_bytes}],
    }
    aliases = (
        f"#stablehlo.output_operand_alias<output_tuple_indices = [{dest}], "
        f"operand_index = {source}, operand_tuple_indices = []>"
        for source, dest in kernel.aliases.items()
    )
    attributes = (
        f"backend_config = {quoted(json.dumps(config))}, kernel_name = {quoted(kernel.name)}, "
        f"output_operand_aliases = [{', '.join(aliases)}]"
    )
    target = 'call_target_name = "tpu_custom_call"'
    return call.graph.emit_several(
        "custom_call", inputs, kernel.outputs, target, f" {{{attributes}}}"
    )


LOWERINGS[torch.ops.tpusim.kernel.default] = _lower
