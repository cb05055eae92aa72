"""Timings on a GPU, host to host, beside the plain eager float32 networks on the same card.

python benchmarks/gpu.py
"""

import numpy as np
import torch
from baselines import PlainCycleGenerator, PlainHED, PlainToolSR
from common import seconds, table

import indzoo
from indzoo.data.simulate.pool import draw_pools
from indzoo.data.simulate.sheet import draw_sheet
from indzoo.data.simulate.tool import draw_tool
from indzoo.data.simulate.tyre import draw_tyres
from indzoo.images import to_bytes


def plain_seconds(network: torch.nn.Module, image: np.ndarray) -> float:
    network = network.cuda().eval()
    return seconds(lambda: network(torch.from_numpy(image).cuda()[None, None] / 255)[:, -1].cpu(), 0.3)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    tool, pool = draw_tool(rng, 533)[:400], to_bytes(draw_pools(0, 1, 768, 0)[0][0, 0].numpy())
    tyre = np.tile(to_bytes(draw_tyres(0, 1, 512).scans[0, 0].numpy()), (27, 5))[:13600, :2469]
    jobs = {
        "tool-sr": (tool, plain_seconds(PlainToolSR(), tool)),
        "sheet-defect-net": (draw_sheet(rng, "scratch"), None),
        "pool-hed": (pool, plain_seconds(PlainHED(), pool)),
        "belt-cyclegan": (tyre, 3 * plain_seconds(PlainCycleGenerator(), tyre[:800, :2468].copy()) * 13600 / 800),
    }
    rows = {}
    for name, (image, baseline) in jobs.items():
        model = indzoo.load(name).cuda()
        took = seconds(lambda model=model, image=image: model.predict(image), 0.3)
        rows[name] = {"input": f"{image.shape[1]}x{image.shape[0]}", "predict, ms": took * 1e3}
        rows[name] |= {"plain, ms": baseline * 1e3} if baseline else {}
    print(torch.cuda.get_device_name(), torch.__version__)
    table(rows, 2)
