"""Trains tool-sr or tool-sr-paper.

python examples/recipes/tool_sr.py tool-sr --data tools --workers 5
"""

from common import parse_options, train, use_muon

import indzoo

CARD = {
    "recipe": "examples/recipes/tool_sr.py",
    "data": "Real: 20 micrographs of six milling tools from the Nonastreda and Mudestreda samples (H. Truchan, "
    "Z. Ahmadi et al., Data in Brief 2025, doi 10.1016/j.dib.2025.111905; GitHub hubtru/Impala and hubtru/Minape), "
    "and 217 of turning inserts (GitHub khazzan/toolwearID). Simulated: 48 end mills. All made small by random "
    "cameras: blur, noise and JPEG.",
    "terms": "Weights: Apache-2.0. Milling tools: repositories MIT (copyright 2024 hubtru), Nonastreda reported as "
    "CC BY 4.0. Inserts: Apache-2.0.",
    "limits": "Enlarges x3. It restores edges and texture that the input hints at, and leaves out what it does not. "
    "It does not undo defocus or motion blur. Scored on images that were shrunk by software, not on pairs from two "
    "real cameras.",
}

if __name__ == "__main__":
    options = parse_options(__doc__, {"tool-sr": 29, "tool-sr-paper": 17})
    model = indzoo.ToolSR() if options.paper else indzoo.FastToolSR(learning_rate=1e-3)
    if options.start:
        model = indzoo.load(options.start)
    if not options.paper:
        use_muon(model, weight_decay=0)
    data = indzoo.ToolDataModule(
        options.data,
        degradation="camera",
        vary=True,
        flips=True,
        patch=56,
        batch_size=32,
        epoch_samples=32_000,
        num_workers=options.workers,
        seed=options.seed,
    )
    data.setup()
    # Drawn tools add the crisp, high-contrast outlines of a backlit set-up, which the real ones lack.
    data.splits["train"] += indzoo.ToolDataModule.simulated(images=48, size=384).splits["train"]
    train(model, data, options, CARD, {"learning_rate": 3e-4}, gradient_clip_val=0.5)
