"""Image quality, scored image by image and then averaged, always in float32."""

import warnings
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torchmetrics.functional.image import structural_similarity_index_measure

from indzoo.errors import InputError
from indzoo.metrics.mean import MeanScore
from indzoo.networks.pixels import luma
from indzoo.networks.precision import full_precision


class PairMetric(MeanScore):
    """The mean of `score` over pairs of NCHW images in [0, 1]."""

    higher_is_better = True

    def score(self, output: Tensor, target: Tensor) -> Tensor:
        """Returns one figure an image."""
        raise NotImplementedError

    def update(self, output: Tensor, target: Tensor) -> None:
        if output.shape != target.shape:
            raise ValueError(f"The output is {[*output.shape]} but the target is {[*target.shape]}.")
        if target.max() > 2:
            raise ValueError("Images must lie in [0, 1], not in 0-255.")
        with full_precision(output):
            scores = self.score(output.float().clamp(0, 1), target.float().clamp(0, 1))
        self.add(scores)


class _LumaMetric(PairMetric):
    """Scores Y rounded to 8 bits, less `border` pixels. `studio_range` puts Y in 16-235, as the literature does."""

    def __init__(self, border: int = 0, studio_range: bool = False) -> None:
        super().__init__()
        self.border, self.studio_range = border, studio_range

    def prepare(self, images: Tensor) -> Tensor:
        levels = 16 + 219 * luma(images) if self.studio_range else 255 * luma(images)
        height, width = levels.shape[-2:]
        return levels[..., self.border : height - self.border, self.border : width - self.border].round() / 255


class PSNR(_LumaMetric):
    """Peak signal-to-noise ratio in dB. A perfect image counts as 100 dB, so that the mean stays finite."""

    def score(self, output: Tensor, target: Tensor) -> Tensor:
        error = (self.prepare(output) - self.prepare(target)).square().mean((1, 2, 3))
        return -10 * error.clamp_min(1e-10).log10()


class SSIM(_LumaMetric):
    """Structural similarity with an 11x11 Gaussian window of sigma 1.5, over whole windows only."""

    def score(self, output: Tensor, target: Tensor) -> Tensor:
        output, target = self.prepare(output), self.prepare(target)
        if min(output.shape[-2:]) < 11:
            raise InputError(f"SSIM needs images of at least {11 + 2 * self.border} pixels a side.")
        _, similarity = structural_similarity_index_measure(output, target, data_range=1.0, return_full_image=True)
        return similarity[..., 5:-5, 5:-5].mean((1, 2, 3))


class LPIPS(PairMetric):
    """Perceptual distance on VGG16; lower is better. The first update downloads VGG16 (530 MB) through timm."""

    higher_is_better = False

    def score(self, output: Tensor, target: Tensor) -> Tensor:
        if min(output.shape[-2:]) < 16:
            raise InputError("LPIPS needs images of at least 16 pixels a side.")
        return _lpips_network(output.device)(output, target, normalize=True).flatten()


@cache  # held here, not on the metric, so that it never enters a checkpoint or an optimiser
def _lpips_network(device: torch.device) -> nn.Module:
    import lpips

    from indzoo.networks.pretrained import timm_model

    vgg = timm_model("vgg16.tv_in1k", pretrained=True).get_submodule("features").state_dict()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # lpips calls torchvision the old way
        network = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    # Its heads predate the format that PyTorch can read safely. They are part of the lpips package, like its code.
    heads = torch.load(Path(lpips.__file__).parent / "weights/v0.1/vgg.pth", "cpu", weights_only=False)
    network.load_state_dict(network.state_dict() | heads | {_key_in_list(key): value for key, value in heads.items()})
    network.net.load_state_dict({key: vgg[key.split(".", 1)[1]] for key in network.net.state_dict()})
    return network.requires_grad_(False).eval().to(device)


def _key_in_list(key: str) -> str:
    """Returns a head's second name: lpips holds each twice, as `lin0` and as `lins.0`."""
    return key.replace("lin", "lins.", 1)
