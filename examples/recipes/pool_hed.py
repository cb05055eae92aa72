"""Trains pool-hed or pool-hed-paper on the simulator.

python examples/recipes/pool_hed.py pool-hed
python examples/recipes/pool_hed.py pool-hed --start out/pool-hed.safetensors --epochs 42
"""

from common import parse_options, train, use_muon

import indzoo

CARD = {
    "recipe": "examples/recipes/pool_hed.py",
    "data": "Simulated only: fresh frames from indzoo's weld simulator at every step.",
    "terms": "Apache-2.0.",
    "limits": "On a new camera, expect the outline to follow the edges that you can see yourself, and to be a smooth "
    "guess under the arc and wherever pool and plate look alike. The pool should span a sixth of the frame or more: "
    "use roi otherwise. Check the overlay before you trust a width, and fit on three or more labelled frames if it "
    "is off. Two clips from one real camera have been scored, and they also guided the simulator.",
}

if __name__ == "__main__":
    options = parse_options(__doc__, {"pool-hed": 74, "pool-hed-paper": 6}, needs_data=False)
    if options.paper:
        # A quarter of VGG16's channels fits the package. With no ImageNet start at that width, it needs a higher rate.
        data = indzoo.PoolDataModule.simulated(32, augmentation="paper", batch_size=12, epoch_samples=12_000)
        card = CARD | {"narrowed": "A quarter of VGG16's channels (width=0.25)."}
        train(
            indzoo.PoolHED(size=384, width=0.25, learning_rate=4e-4),
            data,
            options,
            card,
            {"learning_rate": 1e-4},
            half=True,
        )
    else:
        model = indzoo.FastPoolHED(learning_rate=3e-3)
        if options.start:
            model = indzoo.load(options.start, learning_rate=7e-4)
        use_muon(model)
        data = indzoo.PoolDataModule.simulated(32, batch_size=64, epoch_samples=6400, seed=options.seed)
        train(
            model,
            data,
            options,
            CARD,
            {"learning_rate": 1e-4},
            half=True,
            finish=model.fold_batch_norms,
            gradient_clip_val=5,
        )
