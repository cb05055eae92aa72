"""Drawing whole batches with tensor operations, so that a GPU can feed itself fresh images."""

import math

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F


class Canvas:
    """A batch of images and its randomness. Every random setting is N x 1 x 1 x 1: one value an image."""

    def __init__(self, seed: int, count: int, height: int, width: int, device: torch.device | str = "cpu") -> None:
        self.count, self.height, self.width, self.device = count, height, width, device
        self.generator = torch.Generator(device).manual_seed(seed)
        self.x = torch.arange(width, device=device).float().view(1, 1, 1, width) - (width - 1) / 2
        self.y = torch.arange(height, device=device).float().view(1, 1, height, 1) - (height - 1) / 2

    @classmethod
    def single(cls, rng: Generator, height: int, width: int) -> Canvas:
        """Returns a canvas of one image on the CPU, seeded from a NumPy generator."""
        return cls(int(rng.integers(2**62)), 1, height, width)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Tensor:
        return torch.empty(self.count, 1, 1, 1, device=self.device).uniform_(low, high, generator=self.generator)

    def scale(self, low: float, high: float) -> Tensor:
        """Draws values that are uniform in their logarithm."""
        return self.uniform(math.log(low), math.log(high)).exp_()

    def chance(self, probability: Tensor | float) -> Tensor:
        """Draws 1.0 with this probability, or else 0.0."""
        return (self.uniform() < probability).float()

    def sign(self) -> Tensor:
        return 2 * self.chance(0.5) - 1

    def grain(self, height: int | None = None, width: int | None = None) -> Tensor:
        """Draws white noise of unit spread."""
        shape = (self.count, 1, height or self.height, width or self.width)
        return torch.randn(shape, device=self.device, generator=self.generator)

    def clouds(self, rows: int, columns: int | None = None) -> Tensor:
        """Draws smooth noise of about unit spread, with this many features down and across the image."""
        coarse = F.interpolate(self.grain(rows, columns or rows), scale_factor=4.0, mode="bicubic")
        return F.interpolate(coarse, (self.height, self.width), mode="bilinear")

    def mottle(self, grain: float, stretch: float = 1.0) -> Tensor:
        """Draws smooth noise whose features are `grain` pixels high and `stretch` times as wide, down to one pixel."""
        rows, columns = int(self.height / grain) + 2, int(self.width / (grain * stretch)) + 2
        coarse = self.grain(min(rows, self.height), min(columns, self.width))
        return F.interpolate(coarse, (self.height, self.width), mode="bicubic")

    def texture(self, u: Tensor, v: Tensor) -> Tensor:
        """Draws smooth noise of about unit spread at any coordinates, with features one unit in size."""
        table = F.interpolate(self.grain(64, 64), scale_factor=3.0, mode="bicubic")
        places = torch.stack(torch.broadcast_tensors(u[:, 0], v[:, 0]), -1).expand(self.count, -1, -1, -1)
        return F.grid_sample(table, places / 32, padding_mode="reflection", align_corners=False)

    def wander(self, u: Tensor) -> Tensor:
        """Draws noise like `texture`'s, along one coordinate."""
        table = F.interpolate(self.grain(1, 512), (1, 2048), mode="bicubic").flatten(1)
        place = (u * 4 + 1024).expand(self.count, -1, -1, -1)
        below = place.floor()
        first = below.flatten(1).long() % 2047
        return table.gather(1, first).view_as(place).lerp(table.gather(1, first + 1).view_as(place), place - below)

    def blurred(self, images: Tensor, sigma: Tensor) -> Tensor:
        """Blurs each image by a Gaussian, whose sigma may be up to 2.5 pixels."""
        taps = bell(torch.arange(-5, 6, device=self.device) / (sigma * math.sqrt(2)))
        taps = taps / taps.sum(-1, keepdim=True)
        planes = F.pad(images, (5, 5, 5, 5), mode="replicate").transpose(0, 1)
        planes = F.conv2d(F.conv2d(planes, taps, groups=self.count), taps.transpose(2, 3), groups=self.count)
        return planes.transpose(0, 1)

    def compressed(self, images: Tensor, step: Tensor) -> Tensor:
        """Adds JPEG's blocks and ringing, by rounding each 8x8 block's cosine transform to multiples of `step`."""
        k = torch.arange(8, device=self.device)
        cosines = F.normalize(torch.cos(math.pi / 8 * k[:, None] * (k + 0.5)))
        basis = torch.kron(cosines, cosines).view(64, 64, 1, 1)
        steps = step * (1 + 0.4 * (k[:, None] + k)).view(1, 64, 1, 1)
        blocks = F.pixel_unshuffle(F.pad(images, (0, -self.width % 8, 0, -self.height % 8), mode="replicate"), 8)
        blocks = F.conv2d((F.conv2d(blocks, basis) / steps).round() * steps, basis.transpose(0, 1))
        return F.pixel_shuffle(blocks, 8)[..., : self.height, : self.width]


def turned(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the coordinates along and across the direction `angle`, in radians."""
    cos, sin = angle.cos(), angle.sin()
    return x * cos + y * sin, y * cos - x * sin


def inside(distance: Tensor, softness: Tensor | float = 1.0) -> Tensor:
    """Returns 1 where `distance` is positive and 0 where it is negative, with a ramp `softness` wide between."""
    return (distance / softness + 0.5).clamp_(0, 1)


def bell(*offsets: Tensor) -> Tensor:
    """Returns exp(-r²), cut off where it would underflow into slow denormal numbers."""
    return torch.as_tensor(sum(offset * offset for offset in offsets)).clamp(max=30).neg_().exp_()


def mottle(rng: Generator, height: int, width: int, grain: float, stretch: float = 1.0) -> np.ndarray:
    """Draws `Canvas.mottle` as one HxW array. OpenCV is faster for crops that are drawn one at a time."""
    rows, columns = int(height / grain) + 2, int(width / (grain * stretch)) + 2
    coarse = rng.standard_normal((min(rows, height), min(columns, width)), dtype=np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
