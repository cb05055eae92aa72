"""ToolSR's pipeline: brightness goes through the network in tiles; colour and alpha are enlarged bicubically."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from indzoo.camera import Frame, JobOptions, Slices
from indzoo.camera.noise import noise_of
from indzoo.images import swap_red_and_blue, to_float, to_grey
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.tiling import tiles
from indzoo.results.sharpened import Sharpened

TILE = "tile"  # the stage that takes a tile's brightness and a plane of the whole picture's noise


@dataclass(frozen=True)
class SuperResolutionPipeline(Pipeline[Sharpened]):
    scale: int
    reach: int
    """How many input pixels away an output pixel can be influenced from."""
    tile: int
    reads_noise: bool = False

    takes = ("mm_per_pixel",)

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Sharpened]:
        pixel_size = options.mm_per_pixel and options.mm_per_pixel / self.scale
        for frame in frames:
            image = self.enlarge(network, frame)
            yield Sharpened(frame, swap_red_and_blue(image) if frame.was_bgr else image, self.scale, pixel_size)

    def enlarge(self, network: Network, frame: Frame) -> np.ndarray:
        """Returns the frame's pixels at `scale` times their size."""
        pixels = np.atleast_3d(frame.pixels)
        height, width, channels = pixels.shape
        colours = 3 if channels >= 3 else 1
        opaque = 65535 if pixels.dtype == np.uint16 else frame.white  # alpha fills the file's depth, not the camera's
        image = np.empty((height * self.scale, width * self.scale, channels), pixels.dtype)
        noise = noise_of(frame) if self.reads_noise else None
        for tile in tiles(height, width, self.tile, self.reach, self.scale):
            part, into = pixels[tile.read], image[tile.write]
            sharp = self._sharpen(network, to_float(part[..., :colours], frame.white), tile.keep, noise)
            _store(sharp, into[..., :colours], frame.white)
            if channels > colours:
                _store(
                    self._enlarge_bicubic(to_float(part[..., colours], opaque))[tile.keep], into[..., colours:], opaque
                )
        return image[..., 0] if frame.pixels.ndim == 2 else image

    def _sharpen(self, network: Network, part: np.ndarray, keep: Slices, noise: float | None) -> np.ndarray:
        grey = to_grey(part)
        if noise is None:
            outputs = network(as_batch([grey]))
        else:
            outputs = network(np.stack([grey, np.full_like(grey, noise)])[None], TILE)
        sharp = outputs["luma"][0, 0][keep]
        if part.shape[2] == 1:
            return sharp
        return cv2.merge([self._enlarge_bicubic(channel - grey)[keep] + sharp for channel in cv2.split(part)])

    def _enlarge_bicubic(self, plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, None, fx=self.scale, fy=self.scale, interpolation=cv2.INTER_CUBIC)


def _store(values: np.ndarray, into: np.ndarray, white: int) -> None:
    """Writes floats around [0, 1] into an HxWxC array, on that array's scale."""
    values = values.clip(0, 1)
    if into.dtype == np.uint8:
        values = cv2.convertScaleAbs(values, alpha=white)  # scales, rounds and casts in one pass
    elif white > 1:
        values = np.rint(values * white)
    into[:] = np.atleast_3d(values)
