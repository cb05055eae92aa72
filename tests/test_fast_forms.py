"""Each rewriting for speed, against the plain form that it stands for."""

import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import indzoo
from indzoo.camera import Frame
from indzoo.defects import LAYERS
from indzoo.exchange import BeltRequirements, DataRequirements
from indzoo.networks.cyclegan import _ConvToGrey, _InstanceNorm
from indzoo.networks.pixels import enlarge, resize
from indzoo.networks.precision import full_precision
from indzoo.networks.super_resolution import _PReLU
from indzoo.pipelines.base import as_batch
from indzoo.pipelines.resizing import resize_frame


def same_values_and_gradients(layer, plain, x):
    results = []
    for form in (layer, plain):
        output = form(x.requires_grad_())
        weights = torch.linspace(-1, 2, output.numel()).view(output.shape)
        results.append([output, *torch.autograd.grad(output, [x, *layer.parameters()], weights)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(layer.eval()(x.detach()), results[1][0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_layers(layout):
    x = torch.randn(3, 5, 8, 12).to(memory_format=layout)
    prelu, conv = _PReLU(5), _ConvToGrey(5)
    prelu.weight.data.normal_()
    same_values_and_gradients(prelu, lambda x: F.prelu(x, prelu.weight), x)
    same_values_and_gradients(conv, lambda x: F.conv2d(F.pad(x, [3] * 4, "reflect"), conv.weight, conv.bias), x)
    same_values_and_gradients(_InstanceNorm(), F.instance_norm, x)


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("channels", [1, 3])
def test_enlarge_with_detail(scale, channels):
    images, detail = torch.rand(2, channels, 7, 9), torch.randn(2, scale**2, 7, 9)
    expected = F.interpolate(images, scale_factor=scale, mode="bicubic") + F.pixel_shuffle(detail, scale)
    torch.testing.assert_close(enlarge(images, scale, detail), expected)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("size", [(64, 64), (150, 37), (700, 411), (1, 3)])
def test_a_pipeline_resizes_as_training_does(colour, size):
    frame = Frame(np.random.default_rng(0).integers(0, 256, (310, 440, 3), np.uint8))
    part = (slice(7, 300), slice(20, 431))
    whole = torch.from_numpy(as_batch([frame.rgb(part) if colour else frame.grey(part)]))
    np.testing.assert_allclose(as_batch([resize_frame(frame, part, size, colour)]), resize(whole, size), atol=1e-4)


def test_tyres_from_the_cache_depend_on_their_number_alone():
    def scans(numbers):
        data = indzoo.BeltDataModule.simulated(0)
        data.needs, data.ranks = DataRequirements(side=32, job=BeltRequirements(layers=LAYERS)), 2
        return {n: data.training_batch([n])["simulated"][..., :16, :16].numpy().tobytes() for n in numbers}

    in_order = scans(range(100))
    assert len(set(in_order.values())) > 94  # a corner may be blank
    assert scans([75, 3, 99]).items() <= in_order.items()


@pytest.mark.skipif(sys.platform != "linux", reason="workers are spawned elsewhere")
def test_only_a_gpu_that_reads_files_gets_workers_unasked(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))

    def workers(data, device):
        strategy = SimpleNamespace(root_device=torch.device(device))
        data.trainer = SimpleNamespace(strategy=strategy, world_size=1, global_rank=0, current_epoch=0, num_devices=1)
        return data.train_dataloader().num_workers

    assert [workers(indzoo.ToolDataModule("."), device) for device in ("cpu", "cuda")] == [0, 8]
    assert workers(indzoo.ToolDataModule(".", num_workers=0), "cuda") == 0
    assert workers(indzoo.ToolDataModule.simulated(1, 48), "cuda") == 0
    assert indzoo.BeltDataModule(".")._workers(torch.device("cuda")) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="workers are spawned elsewhere")
def test_a_script_without_a_main_guard_can_use_workers():
    Path("script.py").write_text("""
import indzoo, lightning
print("the script runs", flush=True)
data = indzoo.ToolDataModule.simulated(4, 72, patch=16, batch_size=2, epoch_samples=8, num_workers=2)
lightning.Trainer(accelerator="cpu", max_epochs=2, logger=False).fit(indzoo.FastToolSR(layers=1), data)""")
    done = subprocess.run([sys.executable, "script.py"], check=True, capture_output=True, text=True, timeout=200)
    assert done.stdout.count("the script runs") == 1


def test_full_precision_turns_tf32_off_on_a_gpu_and_back_on():
    before = torch.backends.cudnn.conv.fp32_precision
    with full_precision(SimpleNamespace(device=torch.device("cuda"))):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == before == "tf32"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told anything")
def test_freed_memory_is_kept_only_when_asked():
    script = """
import mmap, pathlib, numpy, indzoo
from indzoo.memory import keep_freed_memory
def kept():
    resident = lambda: int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    before = resident()
    blocks = [numpy.ones(2**24, numpy.uint8) for _ in range(12)]
    del blocks
    return resident() - before
indzoo.load("tool-sr").predict(numpy.zeros((9, 9)))
assert kept() < 2**26
keep_freed_memory()
assert kept() > 2**27"""
    subprocess.run([sys.executable, "-c", script], check=True)
