"""The classifier's backbone in ONNX Runtime."""

import copy
import os
import pickle
import subprocess
import sys

import pytest
import torch
from torch import nn
from zoo import shipped

from indzoo.networks import runtime
from indzoo.networks.texture import TextureNet


def agree(network, images):
    with torch.inference_mode():
        torch.testing.assert_close(runtime.run(network, images), network(images), atol=1e-3, rtol=1e-3)
    return runtime._sessions[network][1]


@pytest.mark.parametrize("shape", [(1, 128, 128), (3, 65, 97)])
def test_it_gives_pytorchs_maps(shape):
    assert agree(shipped("sheet-defect-net").network.body, torch.randn(shape[0], 3, *shape[1:])) is not None


def test_a_session_lasts_exactly_as_long_as_the_weights():
    body, images = copy.deepcopy(shipped("sheet-defect-net").network.body), torch.randn(1, 3, 64, 64)
    sessions = [agree(body, images)]
    assert agree(body, images) is sessions[0]
    body[4].conv_dw.weight.data[5, 0, 2, 2] += 1  # no version counter sees this
    sessions.append(agree(body, images))
    body[0][0] = nn.Conv2d(3, 16, 3, 2, 1)
    sessions.append(agree(body, images))
    assert len(set(sessions)) == 3
    assert agree(pickle.loads(pickle.dumps(body)), images) not in sessions


@pytest.mark.parametrize("backbone", ["efficientnet_b0", "tf_mobilenetv3_small_100"])
def test_other_operations_stay_in_pytorch(backbone):
    assert agree(TextureNet(backbone).body.eval(), torch.randn(1, 3, 64, 64)) is None


def test_telemetry_is_off_before_the_runtime_is_imported():
    script = """
import os, sys, numpy, indzoo
seen = []
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
indzoo.load("sheet-defect-net").predict(numpy.zeros((9, 9)))
assert seen == ["1"], seen"""
    others = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", script], env=others, check=True)
