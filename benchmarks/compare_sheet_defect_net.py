"""Does the network beat VGG16 and Inception, and do SE and Leaky ReLU help? All from scratch, on X-SDD.

python benchmarks/compare_sheet_defect_net.py DATA
"""

import numpy as np
import rivals
import torch
from comparing import SEEDS, UNDERTRAINED, Run, Scores, mark_undertrained, mean, parse_options, run_rows, spread_table
from timing import DEVICE, seconds

import indzoo
from indzoo.models.optimisers import with_schedule

# Narrowed, each network has 0.3 to 0.6 million parameters. So short a run needs a higher, falling rate.
NARROW = {"steps": 2000, "batch": 16, "side": 128, "rate": 0.01, "width": 16, "VGG16": 1 / 8, "Inception V2": 3 / 16}
FULL = {"steps": 6400, "batch": 64, "side": 224, "rate": None, "width": 32, "VGG16": 1, "Inception V2": 1}
RIVALS = ("VGG16", "Inception V2")
SWITCHES = {
    "no SE, ReLU": {"se": False, "activation": "relu"},
    "no SE, Leaky ReLU": {"se": False},
    "SE, ReLU": {"activation": "relu"},
    "SE, Leaky ReLU (the paper's)": {},
}


class ComparedNet(indzoo.SheetDefectNet):
    def __init__(self, row: str, settings: dict) -> None:
        super().__init__(size=settings["side"], width=settings["width"], **SWITCHES.get(row, {}))
        self.settings = settings
        if row == "VGG16":
            self.classifier.network = rivals.vgg16(settings[row], settings["side"])
        elif row in RIVALS:
            self.classifier.network = rivals.inception_v2(settings[row])
        self.classifier.reset_head(len(self.classes))

    def configure_optimizers(self) -> object:
        if not self.settings["rate"]:
            return super().configure_optimizers()
        return with_schedule(self, torch.optim.SGD(self.parameters(), self.settings["rate"], 0.9), warm_up=0.05)


def work(run: Run) -> Scores:
    model = ComparedNet(run.row, run.size)
    augmentation = {"quarter_turns": False, "balance": True, "augment": True}  # X-SDD is a fifth of the paper's set
    run.fit(model, indzoo.SheetDataModule(run.data, batch_size=run.size["batch"], seed=run.seed, **augmentation))
    scores = {"parameters, thousands": sum(p.numel() for p in model.parameters()) / 1e3}
    for split, column in (("train", "training"), ("val", "validation"), ("test", "accuracy")):
        truth, predicted = np.array([(r.source.parent.name, r.label) for r in model.stream(run.data / split)]).T
        scores[column] = 100 * np.mean(truth == predicted)
    return scores | {name: 100 * np.mean(predicted[truth == name] == name) for name in model.classes}


def full_size(row: str) -> Scores:
    model = ComparedNet(row, FULL).eval().to(DEVICE)
    image = torch.rand(1, 1, 224, 224, device=model.device)
    parameters = sum(p.numel() for p in model.parameters())
    return {"full size: millions": parameters / 1e6, "full size: ms": 1e3 * seconds(lambda: model(image), 1)}


if __name__ == "__main__":
    options = parse_options(__doc__, "sheet-defect-net", NARROW, FULL)
    seeds = dict.fromkeys(RIVALS, SEEDS[:1]) | dict.fromkeys(SWITCHES, SEEDS)
    rows = run_rows(work, seeds, options, options.data / "x-sdd")
    for name, runs in rows.items():
        runs[0] |= full_size(name)
        for run in runs[1:]:
            del run["parameters, thousands"]
    rows = mark_undertrained(rows, [name for name, runs in rows.items() if mean(runs, "training") < 95])
    print("X-SDD (real), accuracy in %\n")
    digits = dict.fromkeys(["accuracy", "validation", "training"], 1) | {"parameters, thousands": 0}
    spread_table(rows, digits | {"full size: millions": 2, "full size: ms": 1})
    spread_table(rows, {path.name: 0 for path in sorted((options.data / "x-sdd/test").iterdir())})
    print(f"{UNDERTRAINED} Under 95% of its own training images right: not trained enough to judge.")
