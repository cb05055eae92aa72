"""Trains belt-cyclegan or belt-cyclegan-paper on the simulator.

python examples/recipes/belt_cyclegan.py belt-cyclegan
python examples/recipes/belt_cyclegan.py belt-cyclegan --start out/belt-cyclegan.safetensors --epochs 39
python examples/recipes/belt_cyclegan.py belt-cyclegan --start out/belt-cyclegan.safetensors --epochs 70 --seed 2
python examples/recipes/belt_cyclegan.py belt-cyclegan --start out/belt-cyclegan.safetensors --epochs 52 --seed 3

Without a GPU, a run from --start keeps the generator's body as it is, and trains what follows it.
"""

import torch
from common import parse_options, train, use_muon

import indzoo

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
    """Small batches would undo what large ones taught the generator's body, and leaving it halves a step's time."""
    start = indzoo.load(options.start)
    model = indzoo.FastBeltCycleGAN(tile=192, learning_rate=1.5e-3)
    model.load_state_dict(start.state_dict(), strict=False)  # the parts that it lacks start afresh
    model.card = start.card
    model.generators["layer"].body.requires_grad_(False)
    # The detector's gradients are so noisy that under them the mender learns nothing.
    defect_losses = model.defect_losses
    model.defect_losses = lambda layers, batch: defect_losses(layers.detach(), batch)
    use_muon(model, weight_decay=0.02, shares={model.detector: 0.15, model.namer: 0.4})
    data = indzoo.BeltDataModule.simulated(32, batch_size=24, epoch_samples=2400, seed=options.seed)
    train(model, data, options, CARD, FINE_TUNING, half=True, gradient_clip_val=0.3)


if __name__ == "__main__":
    options = parse_options(__doc__, {"belt-cyclegan": 68, "belt-cyclegan-paper": 6}, needs_data=False)
    if options.paper:
        data = indzoo.BeltDataModule.simulated(8, epoch_samples=500)
        card = CARD | {"narrowed": "16 base channels in place of 64. Carcass layer only."}
        model = indzoo.BeltCycleGAN(width=16)
        train(model, data, options, card, half=True, finish=lambda: borrow_detector(model))
    elif options.start and not torch.cuda.is_available():
        polish(options)
    else:
        model = indzoo.FastBeltCycleGAN(tile=192, learning_rate=2e-3)
        if options.start:
            model = indzoo.load(options.start, tile=192, learning_rate=1e-3)
        use_muon(model)
        data = indzoo.BeltDataModule.simulated(32, batch_size=128, epoch_samples=12_800, seed=options.seed)
        train(model, data, options, CARD, FINE_TUNING, half=True, gradient_clip_val=0.3)
