"""Files as users really save them."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps
from zoo import shipped

from indzoo import InputError, read_image
from indzoo.camera import Camera
from indzoo.images import write_image
from indzoo.io.sources import list_files, read_frames


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3), (9, 7, 4)])
def test_depth_colour_and_alpha_survive_a_round_trip(suffix, dtype, shape):
    pixels, path = noise(*shape, dtype=dtype), Path(f"刀具 [1]{suffix}")
    write_image(path, pixels)
    np.testing.assert_array_equal(read_image(path), pixels, strict=True)


def test_tiffs_from_another_writer():
    deep = noise(9, 7, 3, dtype=np.uint16)
    tifffile.imwrite("colour.tif", deep)
    tifffile.imwrite("big-endian.tif", deep[..., 0], byteorder=">")
    tifffile.imwrite("planar.tif", deep.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    tifffile.imwrite("pages.tif", noise(5, 9, 7))
    np.testing.assert_array_equal(read_image("colour.tif"), deep)
    np.testing.assert_array_equal(read_image("big-endian.tif"), deep[..., 0], strict=True)
    for name, cause in (("planar.tif", "separate planes"), ("pages.tif", "several pages")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_image(name)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(orientation):
    pixels, exif = noise(9, 7, 3), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save("a.png", exif=exif)
    Image.fromarray(pixels).save("a.tif", exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open("a.png")))
    deep = cv2.imencode(".png", pixels[..., ::-1].astype(np.uint16) * 257)[1].tobytes()
    Path("deep.png").write_bytes(deep[:33] + png_chunk(b"eXIf", exif.tobytes()[6:]) + deep[33:])
    tifffile.imwrite("deep.tif", pixels.astype(np.uint16) * 257, extratags=[(0x0112, "H", 1, orientation)])
    for name, factor in (("a.png", 1), ("a.tif", 1), ("deep.png", 257), ("deep.tif", 257)):
        np.testing.assert_array_equal(read_image(name), upright.astype(int) * factor, err_msg=name)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_cut_off_file_is_named(suffix, kept):
    data = cv2.imencode(suffix, noise(64, 64, 3))[1].tobytes()
    Path(f"cut{suffix}").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_image(f"cut{suffix}")


@pytest.mark.parametrize("side", [13_000, 40_000])
def test_a_huge_header_is_refused(side):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    Path("huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b""))
    with pytest.raises(InputError, match="limit"):
        read_image("huge.png")


@pytest.mark.parametrize(
    ("image", "remedy"),
    [
        (np.full((8, 8), 200.0), "divide by"),
        (np.full((8, 8), np.nan), "NaN"),
        (np.full((8, 8), 4000, np.uint16), "bit_depth"),
        (np.ones((8, 8), np.int64), "uint8"),
        (np.ones((3, 8, 8)), "HxWxC"),
        (torch.ones(2, 1, 8, 8), "stream"),
        (None, "Expected a path"),
    ],
)
def test_ambiguous_pixels_get_a_remedy(image, remedy):
    with pytest.raises(InputError, match=remedy):
        shipped("tool-sr").predict(image)


def test_bit_depth_is_settled_once_for_a_source():
    bright, dark = np.full((4, 4), 60_000, np.uint16), np.full((4, 4), 900, np.uint16)
    assert [frame.white for frame in read_frames([bright, dark], Camera())] == [65535, 65535]
    with pytest.raises(InputError, match="more than 12 bits"):
        list(read_frames([dark, bright], Camera(bit_depth=12)))


def test_folders_globs_and_clutter():
    root = Path(".hidden/données [1]")
    wanted = ["frame2.JPG", "frame10.Tif", "sub/刀具 (1).png"]
    for name in [*wanted, "Thumbs.db", "._a.png", ".ipynb_checkpoints/a.png", "README.md"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert list_files(root) == list_files(f"{root}/**/*") == [root / name for name in wanted]


def test_results_keep_their_frame_when_a_camera_reuses_its_buffer():
    buffer = noise(8, 8)
    result = shipped("tool-sr").predict(buffer)
    buffer[:] = 0
    np.testing.assert_array_equal(result.frame.pixels, noise(8, 8))
