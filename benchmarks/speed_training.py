"""A training step of `indzoo.fit`, beside the same network and loss in a plain eager float32 loop.

python benchmarks/speed_training.py DATA

Run by itself, it gives the share of each job's step that is spent waiting for data, at the default settings.
CLOCK=cpu in the environment counts CPU time. JOBS="pool-hed line" picks some jobs.
"""

import io
import os
import statistics
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import torch
from baselines import PlainCycleGenerator, PlainHED, PlainToolSR, plain_patchgan
from common import quieten, run, table
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.profilers import Profiler
from timing import DEVICE, clock, flops, megabytes, run_isolated
from torch import nn
from torch.nn import functional as F

import indzoo
from indzoo.losses import BalancedEdgeLoss, CannyEdgeL1, KernelCorrelation
from indzoo.memory import keep_freed_memory
from indzoo.networks.inception_se import InceptionSEResNet
from indzoo.networks.layer_net import DefectNet
from indzoo.networks.precision import has_fast_bf16
from indzoo.weights.catalogue import MODEL_CLASSES, family_of

FOLDERS = {"tool-sr": "tools", "sheet-defect-net": "x-sdd", "pool-hed": "pool/labelled", "belt-cyclegan": "tyre"}
JOBS = {  # the model that a user starts from, and the data
    "tool-sr": ("tool-sr", "tools"),
    "classifier": ("sheet-defect-net", "x-sdd"),
    "line": ("sheet-defect-net", "lines/tile"),
    "pool-hed": ("pool-hed", "pool/labelled"),
    "belt-cyclegan": ("belt-cyclegan", "tyre"),
    "ToolWear": ("ToolWear", "wear/flute"),
} | {f"{name}-paper": (f"{name}-paper", folder) for name, folder in FOLDERS.items()}
POOL_BATCH = 12 if DEVICE == "cuda" else 4  # the paper's, and the fast variant's
type Step = Callable[[], object]


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> float:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def tool_step() -> Step:
    network, loss = PlainToolSR().to(DEVICE), CannyEdgeL1()
    optimizer = torch.optim.Adam(network.parameters())
    low, high = torch.rand(16, 1, 48, 48), torch.rand(16, 1, 144, 144)
    return lambda: descend(optimizer, loss(network(low.to(DEVICE)), high.to(DEVICE)))


def sheet_step() -> Step:
    stages = InceptionSEResNet().stages.to(memory_format=torch.contiguous_format)
    network = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(384, 7)).to(DEVICE)
    optimizer, images = torch.optim.SGD(network.parameters(), 1e-3, 0.9), torch.rand(64, 3, 224, 224)
    return lambda: descend(optimizer, F.cross_entropy(network(images.to(DEVICE)), torch.arange(64, device=DEVICE) % 7))


def pool_step(width: float = 1.0, side: int = 512) -> Step:
    network, images = PlainHED(width).to(DEVICE), torch.rand(POOL_BATCH, 1, side, side)
    optimizer, edges = torch.optim.Adam(network.parameters(), 1e-4), images > 0.99

    def step() -> float:
        penalty = KernelCorrelation()([group[-2] for group in network.groups])
        return descend(optimizer, 6 * BalancedEdgeLoss()(network(images.to(DEVICE)), edges.to(DEVICE)) + penalty)

    return step


def belt_step(width: int = 64) -> Step:
    """Returns the original's step with its identity loss, and with the defect detector's, which ours takes too."""
    generators = [PlainCycleGenerator(6, width).to(DEVICE) for _ in range(2)]
    discriminators = [plain_patchgan(width).to(DEVICE) for _ in range(2)]
    detector = DefectNet().to(DEVICE, memory_format=torch.contiguous_format)
    generator_optimizer = torch.optim.Adam(nn.ModuleList([*generators, detector]).parameters(), 2e-4)
    discriminator_optimizer = torch.optim.Adam(nn.ModuleList(discriminators).parameters(), 2e-4)
    tiles = torch.rand(2, 1, 1, 128, 128) * 2 - 1

    def step() -> None:
        real = tiles.to(DEVICE)
        with torch.no_grad():
            separated = generators[0](real[1]).expand(-1, 3, -1, -1)
        loss = F.softplus(detector(separated)).mean()
        made = [generators[goal](real[1 - goal]) for goal in (0, 1)]
        for goal, discriminator in enumerate(discriminators):
            loss += (discriminator.requires_grad_(False)(made[goal]) - 1).square().mean()
            loss += 15 * F.mse_loss(generators[1 - goal](made[goal]), real[1 - goal])
            loss += 5 * F.l1_loss(generators[goal](real[goal]), real[goal])
        descend(generator_optimizer, loss)
        pairs = zip([discriminator.requires_grad_() for discriminator in discriminators], real, made, strict=True)
        errors = [
            (discriminator(true) - 1).square() + discriminator(fake.detach()).square()
            for discriminator, true, fake in pairs
        ]
        descend(discriminator_optimizer, sum(error.mean() / 2 for error in errors))

    return step


# A class is trained from scratch at the paper's size; a catalogue name is fine-tuned.
PLAIN_STEPS: dict[str, Callable[[], Step]] = {
    "ToolSR": tool_step,
    "SheetDefectNet": sheet_step,
    "PoolHED": pool_step,
    "pool-hed-paper": lambda: pool_step(0.25, 384),
    "BeltCycleGAN": belt_step,
    "belt-cyclegan-paper": lambda: belt_step(16),
}


def plain_step_seconds(name: str, budget: float = 6) -> float:
    step, times = PLAIN_STEPS[name](), []
    while len(times) < 2 or sum(times) < budget:
        start = clock()
        step()
        times.append(clock() - start)
    return statistics.median(times[1:])


class _BudgetSpent(Exception):
    pass


class _WaitProfiler(Profiler):
    """Records how long the Trainer waited for each batch."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def start(self, action_name: str) -> None:
        if action_name.endswith("train_dataloader_next"):
            self.began = clock()

    def stop(self, action_name: str) -> None:
        if action_name.endswith("train_dataloader_next"):
            self.seconds.append(clock() - self.began)


def fit_figures(data: Path | None, name: str, budget: float = 12, folder: str | None = None) -> dict[str, float]:
    """Times the mean step over the last three quarters of `budget` seconds, from batch to batch and so with data.

    Without `data`, the images are simulated. Given its `folder`, the batches are the default ones; else they are like
    the plain loop's.
    """
    quieten()
    keep_freed_memory(everything=True)  # as the command line does
    before = megabytes("VmRSS")
    model = getattr(indzoo, name)() if name in MODEL_CLASSES else indzoo.load(name)
    family, profiler = family_of(type(model)), _WaitProfiler()
    starts, arithmetic = [], []
    options = {"epoch_samples": 10**6}
    if family.name == "pool-hed" and not folder:
        options |= {"batch_size": POOL_BATCH, "augmentation": "wide"}
    kind = getattr(indzoo, family.data)
    module = kind(data / (folder or FOLDERS[family.name]), **options) if data else kind.simulated(**options)

    def watch(trainer: object, _: object, batch: object, number: int) -> None:
        starts.append(clock())
        if number >= 4 and starts[-1] - starts[0] > budget:
            with trainer.precision_plugin.forward_context():
                arithmetic.append(flops(lambda: model.training_step(batch, 0).backward()) if not folder else 0)
            raise _BudgetSpent

    with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()):
        try:
            watching = {"callbacks": [LambdaCallback(on_train_batch_start=watch)], "profiler": profiler}
            indzoo.fit(model, module, Path(out, "a.safetensors"), enable_progress_bar=False, **watching)
        except _BudgetSpent:
            steps = len(starts) * 3 // 4
    step = (starts[-1] - starts[-1 - steps]) / steps
    figures = {"step": step, "waiting": statistics.mean(profiler.seconds[-steps:]) / step, "MB": megabytes() - before}
    return figures | {"FLOP": arithmetic[0], "bf16": has_fast_bf16(torch.device(DEVICE))}


def waiting(data: Path) -> None:
    rows = {}
    for job in os.environ.get("JOBS", "").split() or JOBS:
        name, folder = JOBS[job]
        figures = run_isolated(fit_figures, data, name, 10, folder)
        rows[job] = {"data": folder, "step, ms": figures["step"] * 1e3, "waiting for data": f"{figures['waiting']:.0%}"}
    table(rows, 0)


if __name__ == "__main__":
    run(__doc__, waiting=waiting)
