"""Trains sheet-defect-net or sheet-defect-net-paper.

python examples/recipes/sheet_defect_net.py sheet-defect-net --data x-sdd
"""

from common import parse_options, train

import indzoo

CARD = {
    "recipe": "examples/recipes/sheet_defect_net.py",
    "data": "Real: 768 images of hot-rolled steel strip in seven classes, 128 px, from X-SDD (X. Feng, X. Gao, L. Luo, "
    "Symmetry 13(4):706, 2021; GitHub Fighter20092392/X-SDD-A-New-benchmark).",
    "terms": "Weights: Apache-2.0. X-SDD: repository Apache-2.0.",
    "limits": "Knows one steel line's seven defects and no good sheet. Images from another line or metal mostly come "
    "back as unfamiliar: fit it on five or more of your own images a class.",
}
BACKBONE = (
    " Backbone: timm's mobilenetv3_small_100.lamb_in1k (R. Wightman), Apache-2.0. It learnt from ImageNet-1k, whose "
    "non-commercial terms may apply. See docs/terms.md."
)

if __name__ == "__main__":
    options = parse_options(__doc__, {"sheet-defect-net": 2, "sheet-defect-net-paper": 10})
    if options.paper:
        # Each epoch here is 27 passes over the training images; the paper made 100 over five times as many.
        data = indzoo.SheetDataModule(
            options.data,
            quarter_turns=False,
            balance=True,
            augment=True,
            epoch_samples=20_480,
            num_workers=options.workers,
        )
        train(indzoo.SheetDefectNet(), data, options, CARD, half=True, check_val_every_n_epoch=1)
    else:
        data = indzoo.SheetDataModule(options.data, num_workers=options.workers)
        train(indzoo.FastSheetDefectNet(), data, options, CARD | {"terms": CARD["terms"] + BACKBONE})
