"""Several processes as notebooks, schedulers and clusters start and stop them."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from zoo import trainer

import indzoo
from indzoo.simulate.sheet import draw_sheet

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")
TINY = {"size": 32, "width": 4, "blocks": 1}
CLASSES = {"a": "dent", "b": "scratch", "good": None}


@pytest.fixture(autouse=True)
def data(seeded_and_offline):
    rng = np.random.default_rng(0)
    for name, kind in CLASSES.items():
        Path("data", name).mkdir(parents=True)
        for number in range(8):
            cv2.imwrite(f"data/{name}/{number}.png", draw_sheet(rng, kind, 40))


def start(*words, **environment):
    """Runs this file again, in a process group of its own, so that no rank outlives the test."""
    return subprocess.Popen([sys.executable, __file__, *words], env=os.environ | environment, start_new_session=True)


def finished(process):
    try:
        return process.wait(240)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


def in_a_notebook(strategy):
    torch.set_num_threads(2)
    torch.rand(500, 500).exp()  # starts the threads that a fork would wait for
    os.environ["OMP_NUM_THREADS"] = "2"  # or Lightning gives each process just one of two cores
    model = indzoo.SheetDefectNet(**TINY)
    if strategy == "ddp_fork":
        options = {"accelerator": "cpu", "precision": "32-true", "enable_progress_bar": False}
        indzoo.fit(model, "data", "a.safetensors", devices=2, strategy=strategy, max_epochs=2, **options)
    else:
        trainer(devices=2, strategy=strategy).fit(model, indzoo.SheetDataModule("data"))
        model.save("a.safetensors")
    assert "indzoo" not in model.state_dict()


@pytest.mark.parametrize("strategy", ["ddp_fork", "ddp_spawn"])
def test_what_the_processes_learnt_of_the_data_comes_back(strategy):
    assert finished(start("in_a_notebook", strategy)) == 0
    model = indzoo.load("a.safetensors")
    assert (model.classes, model.window, len(model.provenance.seen)) == (list(CLASSES), (40, 40), 24)
    assert model.classifier.space.means.any()


def on_a_cluster(nodes, epochs):
    def note(run, *_):
        Path(f"rank-{run.global_rank}").write_text(str(os.getpid()))

    torch.manual_seed(0)
    model = indzoo.SheetDefectNet(**TINY)
    options = {"accelerator": "cpu", "precision": "32-true", "enable_progress_bar": False, "strategy": "ddp"}
    options |= {"num_nodes": int(nodes), "devices": 2 // int(nodes), "max_epochs": int(epochs)}
    run = indzoo.fit(model, "data", "a.safetensors", callbacks=LambdaCallback(on_train_start=note), **options)
    model.save(f"rank-{run.global_rank}.safetensors")


def test_two_nodes_end_with_equal_weights():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    nodes = [start("on_a_cluster", "2", "2", NODE_RANK=rank, **address) for rank in "01"]
    assert [finished(node) for node in nodes] == [0, 0]
    saved, *ranks = (indzoo.load(f"{name}.safetensors").state_dict() for name in ("a", "rank-0", "rank-1"))
    torch.testing.assert_close(ranks, [saved, saved], rtol=0, atol=0)


@pytest.mark.parametrize("told", [0, 1])
def test_sigterm_to_any_rank_stops_them_all_and_keeps_the_checkpoint(told):
    process, deadline = start("on_a_cluster", "1", "100000"), time.monotonic() + 200
    while not list(Path().glob("a.run/*/last.ckpt")) and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    ranks = [int(Path(f"rank-{rank}").read_text()) for rank in (0, 1)]
    os.kill(ranks[told], signal.SIGTERM)
    assert finished(process) != 0
    while (status := Path(f"/proc/{ranks[1]}/status")).exists() and "zombie" not in status.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not Path("a.safetensors").exists()
    assert indzoo.load(next(Path().glob("a.run/*/last.ckpt"))).classes


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
