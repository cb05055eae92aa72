"""Skipped without a CUDA device. TEST_DEVICE=cpu in the environment rehearses them without one."""

import os

import numpy as np
import pytest
import torch
from zoo import SMALL_MODELS, WITH_WEAR, example, numbers, shipped, small_data, trainer

import indzoo

DEVICE = os.environ.get("TEST_DEVICE", "cuda")
pytestmark = [
    pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.parametrize("name", WITH_WEAR),
]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_fit_and_open_on_a_cpu(name, precision):
    model = SMALL_MODELS[name]()
    data, run = small_data(model), trainer(accelerator=DEVICE, devices=1, precision=precision)
    run.fit(model, data)
    assert torch.isfinite(run.callback_metrics["train_loss"])
    run.save_checkpoint("a.ckpt")
    assert run.test(model, data, verbose=False)[0]
    assert run.predict(model, data)[0]
    opened = indzoo.load("a.ckpt")
    assert opened.device.type == "cpu"
    assert np.isfinite(numbers(opened.predict(example(name)))).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_predict_and_stream_agree_with_the_cpu(name, dtype):
    model, image = indzoo.load(name).to(DEVICE), example(name)
    model.mixed_precision = False
    with torch.autocast(DEVICE, dtype, enabled=dtype != torch.float32):
        single, streamed, blank = model.predict(image), *model.stream([image, image * 0])
        assert single.overlay().shape[:2] == image.shape
    for result in (single, streamed):
        assert np.abs(numbers(result) - numbers(shipped(name).predict(image))).mean() < 0.01
    assert np.isfinite(numbers(blank)).all()
