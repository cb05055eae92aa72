import json
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from zoo import NAMES, example, shipped


@pytest.mark.parametrize("name", NAMES)
def test_onnx_runtime_gives_pytorchs_outputs_at_other_sizes(name):
    model, channels = shipped(name), 3 if name == "tool-sr" else 1
    model.export_onnx("a.onnx", channels)
    assert [path.name for path in Path().iterdir()] == ["a.onnx"]
    session = onnxruntime.InferenceSession("a.onnx")
    for count, height, width in ((1, 128, 128), (3, 50, 333), (1, 517, 411)):
        images = np.tile(cv2.resize(example(name), (width, height)), (count, channels, 1, 1)) / np.float32(255)
        with torch.no_grad():
            expected = model.outputs(torch.from_numpy(images))
        for key, output in zip(expected, session.run(list(expected), {"images": images}), strict=True):
            np.testing.assert_allclose(output, expected[key].numpy(), atol=5e-3, err_msg=key)
    described = session.get_modelmeta().custom_metadata_map
    assert json.loads(described.get("classes", "null")) == getattr(model, "classes", None)
