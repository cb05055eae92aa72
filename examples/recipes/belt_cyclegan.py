"""Trains belt-cyclegan or belt-cyclegan-paper on the simulator.

python examples/recipes/belt_cyclegan.py belt-cyclegan
python examples/recipes/belt_cyclegan.py belt-cyclegan --start out/belt-cyclegan.safetensors --epochs 39
python examples/recipes/belt_cyclegan.py belt-cyclegan --start out/belt-cyclegan.safetensors --part all --epochs 70 \\
    --seed 2
python examples/recipes/belt_cyclegan.py belt-cyclegan --start out/belt-cyclegan.safetensors --part mender --seed 3
python examples/recipes/belt_cyclegan.py belt-cyclegan --start out/belt-cyclegan.safetensors --part detector --seed 4

The first two need a GPU. Each of the others takes up to about half an hour on two cores.
"""

import torch
from common import parse_options, train, use_muon
from torch import nn

import indzoo
from indzoo.models.optimisers import with_schedule
from indzoo.networks.layer_net import KindNet

CARD = {
    "recipe": "examples/recipes/belt_cyclegan.py",
    "data": "Simulated only: fresh tyres from indzoo's X-ray simulator at every step.",
    "terms": "Apache-2.0.",
    "limits": "It learnt a cord pitch of 3 to 16 pixels, and belt cords 5 to 70 degrees from the running "
    "direction. Foreign matter is put in the carcass layer. Three scans from one real scanner have been "
    "looked at, and they also guided the simulator.",
}
FINE_TUNING = {"learning_rate": 5e-5, "tile": 128}


def borrow_detector(model: indzoo.BeltCycleGAN) -> None:
    """A few thousand single tiles are too few to learn defects from, so the paper's variant gets the fast one's."""
    model.detector.load_state_dict(indzoo.load("belt-cyclegan").detector.state_dict())


def polish(options) -> None:
    """Trains all parts gently, as small batches would undo what large ones taught. Only the kinds learn fast."""
    model = indzoo.load(options.start, tile=160, learning_rate=1e-4)
    model.namer, model.hparams["kinds"] = model.namer or KindNet(), True
    rates = {model.generators: 1, model.discriminators: 1, model.detector: 2, model.namer: 15}
    groups = [{"params": part.parameters(), "lr": 1e-4 * factor} for part, factor in rates.items()]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0)
    model.configure_optimizers = lambda: with_schedule(model, optimizer, lambda done: 1 - done, warm_up=0.03)
    data = indzoo.BeltDataModule.simulated(32, batch_size=8, epoch_samples=800, seed=options.seed)
    train(model, data, options, CARD, FINE_TUNING, half=True, gradient_clip_val=0.3)


def train_mender(options) -> None:
    """Trains the carcass refiner on the layers alone. Under the detector's noisy gradients it learns nothing."""
    start = indzoo.load(options.start)
    model = indzoo.FastBeltCycleGAN(tile=160, learning_rate=1.5e-3, loss=nn.SmoothL1Loss(reduction="none", beta=0.15))
    model.load_state_dict(start.state_dict(), strict=False)  # weights that have no mender get a new one
    model.card, model.defect_losses = start.card, lambda *_: {}
    data = indzoo.BeltDataModule.simulated(32, batch_size=16, epoch_samples=2000, seed=options.seed)
    data.lots.hardest = 0.7
    train_only([model.generators["layer"].mender], model, data, options)


def train_detector(options) -> None:
    """Trains the detector and the kind classifier, on the refined layers."""
    model = indzoo.load(options.start, tile=192, learning_rate=3e-4)
    data = indzoo.BeltDataModule.simulated(32, batch_size=24, epoch_samples=1680, seed=options.seed)
    train_only([model.detector, model.namer], model, data, options)


def train_only(parts: list[nn.Module], model: indzoo.FastBeltCycleGAN, data: indzoo.BeltDataModule, options) -> None:
    """Trains only `parts`. Small batches would undo what large ones taught the rest, and a step takes half as long."""
    model.requires_grad_(False)
    for part in parts:
        part.requires_grad_(True)
    use_muon(model, weight_decay=0.02)
    train(model, data, options, CARD, FINE_TUNING, half=True, gradient_clip_val=0.3)


PARTS = {"all": polish, "mender": train_mender, "detector": train_detector}

if __name__ == "__main__":
    options = parse_options(__doc__, {"belt-cyclegan": 68, "belt-cyclegan-paper": 6}, needs_data=False, parts=PARTS)
    if options.paper:
        data = indzoo.BeltDataModule.simulated(8, epoch_samples=500)
        card = CARD | {"narrowed": "16 base channels in place of 64. Carcass layer only."}
        model = indzoo.BeltCycleGAN(width=16)
        train(model, data, options, card, half=True, finish=lambda: borrow_detector(model))
    elif options.part:
        PARTS[options.part](options)
    else:
        model = indzoo.FastBeltCycleGAN(tile=192, learning_rate=2e-3)
        if options.start:
            model = indzoo.load(options.start, tile=192, learning_rate=1e-3)
        use_muon(model)
        data = indzoo.BeltDataModule.simulated(32, batch_size=128, epoch_samples=12_800, seed=options.seed)
        train(model, data, options, CARD, FINE_TUNING, half=True, gradient_clip_val=0.3)
