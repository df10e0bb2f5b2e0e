"""Weights from .pt2 archives and from checkpoints."""

import zipfile

import pytest
import safetensors.torch
import torch
from support import fail, succeed
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.export.experimental import _export_forward_backward
from torch.export.pt2_archive._package import package_pt2
from torch_support import Function, assert_close

import tpusim

X = torch.arange(8.0).view(2, 4)


def tied_model():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Linear(4, 4))
    model[2].weight = model[0].weight
    return model.eval()


def compiled(source, *args, flags=()):
    return tpusim.compile(source, args or None, matmul_precision="highest", flags=flags)


def save(tensors, path):
    safetensors.torch.save_file({name: x.clone() for name, x in tensors.items()}, path)


@pytest.mark.parametrize("left_out", [None, "0.weight", "2.weight"])
def test_a_checkpoint_may_name_a_tied_weight_in_any_way(workspace, left_out):
    tuned = tied_model()
    state = {name: x for name, x in tuned.state_dict().items() if name != left_out}
    save(state, "w.safetensors")
    compiled(tied_model(), X).save("m.tpux")
    stored = compiled(tied_model(), X, flags=["--weights=w.safetensors"])
    for result in (tpusim.load("m.tpux").run(X, **state), stored.run(X)):
        assert_close(result.outputs[0], tuned(X))


def test_tied_weights_cannot_get_different_values():
    with pytest.raises(tpusim.BadInput, match="different values"):
        compiled(tied_model(), X).run(X, **{"0.weight": torch.eye(4), "2.weight": -torch.eye(4)})


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"module.3.bias": X[0]}, r"no weight named 'module\.3\.bias'.*did you mean '3\.bias'"),
        ({"3.bias": X[0], "4.bias": X[0]}, r"no weight named '4\.bias'"),
        ({"3.bias": X}, r"weight '3\.bias' is f32\[2,4\], but must be f32\[4\]"),
        ({"1.num_batches_tracked": torch.tensor(1)}, "holds no weight that the program uses"),
    ],
)
def test_a_file_of_weights_must_fit(workspace, tensors, message):
    save(tensors, "w.safetensors")
    with pytest.raises(tpusim.BadInput, match=rf"w\.safetensors: .*{message}"):
        compiled(tied_model(), X, flags=["--weights=w.safetensors"])


def test_an_archive_from_the_meta_device_takes_its_weights_later(workspace):
    with torch.device("meta"):
        exported = torch.export.export(tied_model(), (torch.ones(2, 4),))
    torch.export.save(exported, "m.pt2")
    real = tied_model()
    save(real.state_dict(), "w.safetensors")
    succeed("tpuc", "m.pt2", "--weights=w.safetensors", "--matmul-precision=highest")
    assert_close(tpusim.load("m.tpux").run(X).outputs[0], real(X))
    assert compiled("m.pt2").time() == compiled(exported).time()


def test_fake_weights_are_not_taken_for_zeros(workspace):
    with FakeTensorMode():
        exported = torch.export.export(nn.Linear(4, 4, bias=False), (torch.ones(2, 4),))
    torch.export.save(exported, "m.pt2")
    for source in (exported, "m.pt2"):
        with pytest.raises(tpusim.BadInput, match="'weight' has no stored values"):
            compiled(source).run(X)


def test_an_archive_from_the_device_keeps_its_values(workspace, device):
    model = nn.Linear(4, 2)
    expected = model(X)
    torch.export.save(torch.export.export(model.to(device), (X.to(device),)), "m.pt2")
    succeed("tpuc", "m.pt2", "--matmul-precision=highest")
    assert_close(tpusim.load("m.tpux").run(X).outputs[0], expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"type": "cpu"', b'"type": "cuda"', "exported on the device 'cuda'"),
        (b"aten.relu.default", b"mine.relu.default", "torch.ops.mine.relu"),
    ],
)
def test_the_cause_of_a_failed_load_is_named(workspace, old, new, message):
    torch.export.save(torch.export.export(nn.ReLU(), (X,)), "good.pt2")
    with zipfile.ZipFile("good.pt2") as good, zipfile.ZipFile("m.pt2", "w") as changed:
        for name in good.namelist():
            changed.writestr(name, good.read(name).replace(old, new))
    assert message in fail(2, "tpuc", "m.pt2")


def test_a_program_may_have_any_name_if_it_is_the_only_one(workspace):
    negate, double = (torch.export.export(Function(f), (X,)) for f in (torch.neg, lambda x: x * 2))
    package_pt2("one.pt2", exported_programs={"encoder": negate})
    assert torch.equal(compiled("one.pt2").run(X).outputs[0], -X)
    package_pt2("two.pt2", exported_programs={"encoder": negate, "decoder": double})
    with pytest.raises(tpusim.BadInput, match="holds the programs decoder, encoder"):
        compiled("two.pt2")


def test_gradients_are_named_as_such():
    class Loss(nn.Linear):
        def forward(self, x):
            return super().forward(x).square().sum()

    model = Loss(4, 3)
    program = compiled(_export_forward_backward(torch.export.export(model, (X,))))
    assert [spec.name for spec in program.outputs] == ["out0", "weight.grad", "bias.grad"]
    loss = model(X)
    expected = [loss, *torch.autograd.grad(loss, [model.weight, model.bias])]
    assert_close(program.run(X).outputs, expected)
