"""Files as users really save them."""

import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import av
import cv2
import numpy as np
import pydicom
import pytest
import tifffile
import torch
from camera_files import dicom
from PIL import Image, ImageOps

from indzoo import InputError, read_image
from indzoo.camera import Camera
from indzoo.data.labels import read_labelled
from indzoo.images import write_image
from indzoo.io.sources import read_frames


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize("shape", [(1, 1), (700, 401), (700, 401, 2), (300, 401, 3), (2, 90_000, 4)])
def test_pillow_reads_our_png_files_of_many_strips(shape):
    pixels = noise(*shape)[::-1]
    write_image(Path("a.png"), pixels)
    Image.open("a.png").verify()  # the checksums
    np.testing.assert_array_equal(Image.open("a.png"), pixels)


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
    np.testing.assert_array_equal(read_image("planar.tif"), deep)
    with pytest.raises(InputError, match=r"pages\.tif.*several pages"):
        read_image("pages.tif")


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
        np.testing.assert_array_equal(read_image(Image.open(name)), read_image(name), err_msg=name)
    with Image.open("a.tif") as loaded:
        loaded.load()
        np.testing.assert_array_equal(read_image(loaded), np.array(loaded))
    Image.fromarray(pixels).save("a.jpg", exif=exif)
    np.testing.assert_array_equal(read_image("a.jpg"), ImageOps.exif_transpose(Image.open("a.jpg")))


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
        Camera().capture(image)


RAMP = np.linspace(0, 1, 48 * 64).reshape(48, 64)


def levels(bits):
    return np.rint(RAMP * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def assert_shows_ramp(image, bits, **options):
    np.testing.assert_allclose(Camera(**options).capture(image).grey(), RAMP, atol=2**-bits)


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_tiff_with_white_as_zero(bits, compression, byteorder):
    options = {"photometric": "miniswhite", "compression": compression, "byteorder": byteorder}
    tifffile.imwrite("a.tif", 2**bits - 1 - levels(bits), **options)
    assert_shows_ramp("a.tif", bits, bit_depth=bits)
    if bits == 12:  # inverted as 16 bits, it would pass for a bright picture
        with pytest.raises(InputError, match="bit_depth"):
            Camera().capture("a.tif")
    else:
        np.testing.assert_array_equal(read_image("a.tif"), levels(bits), strict=True)


@pytest.mark.parametrize("photometric", [0, 1])
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_tiff_states_its_depth(bits, photometric):
    stored = levels(bits) if photometric else 2**bits - 1 - levels(bits)
    data = np.packbits((stored[..., None] >> np.arange(bits)[::-1] & 1).astype(bool)).tobytes()
    tags = {256: 64, 257: 48, 258: bits, 259: 1, 262: photometric, 273: 8, 277: 1, 278: 48, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    table = struct.pack("<H", len(tags)) + entries + bytes(4)
    Path("a.tif").write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + table)
    for bit_depth in (None, bits, 16):
        assert_shows_ramp("a.tif", bits, bit_depth=bit_depth)


def test_other_tiffs_of_detectors():
    tifffile.imwrite("double.tif", RAMP)
    tifffile.imwrite("float-negative.tif", 1 - RAMP.astype(np.float32), photometric="miniswhite")
    tifffile.imwrite("stated.tif", levels(12), extratags=[(281, "H", 1, 4095)])
    tifffile.imwrite("wide.tif", levels(16).astype(np.uint32))
    tifffile.imwrite("tiled.tif", levels(16), tile=(16, 16), bigtiff=True, compression="zlib", predictor=True)
    tifffile.imwrite("zstd.tif", np.dstack([levels(16)] * 3), compression="zstd", predictor=True)
    cv2.imwrite("lzw.tif", np.dstack([levels(16)] * 3))
    with tifffile.TiffWriter("preview.tif") as file:
        file.write(levels(8)[::4, ::4], subfiletype=1)
        file.write(levels(16))
    for path in Path().glob("*.tif"):
        assert_shows_ramp(path, 12)
    tifffile.imwrite("signed.tif", (levels(8).astype(int) - 128).astype(np.int8))
    with pytest.raises(InputError, match="signed"):
        read_image("signed.tif")


@pytest.mark.parametrize("white", [100, 1023, 4095, 65535])
@pytest.mark.parametrize(("kind", "channels"), [("P5", 1), ("P6", 3)])
def test_pgm_and_ppm_state_their_white(kind, channels, white):
    pixels = np.rint(np.dstack([RAMP] * channels) * white).astype(">u2" if white > 255 else "u1")
    Path("a.pnm").write_bytes(f"{kind} 64 48 {white}\n".encode() + pixels.tobytes())
    for bit_depth in (None, 12) if white < 65535 else (None,):
        assert_shows_ramp("a.pnm", int(np.log2(white)), bit_depth=bit_depth)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_dicom_at_its_own_depth(bits):
    assert_shows_ramp(dicom("a.dcm", levels(bits), bits), bits)
    assert_shows_ramp(dicom("IM0001", 2**bits - 1 - levels(bits), bits, "MONOCHROME1"), bits)
    assert_shows_ramp(dicom("b.dcm", (levels(bits).astype(int) - 2 ** (bits - 1)).astype(np.int16), bits), bits)
    packed = pydicom.dcmread("a.dcm")
    packed.compress(pydicom.uid.RLELossless)
    packed.save_as("c.diconde")
    assert_shows_ramp("c.diconde", bits)
    assert [frame.source.name for frame in read_frames(".", Camera())] == ["a.dcm", "b.dcm", "c.diconde", "IM0001"]


def test_dicom_in_lossless_jpeg():
    encoder = av.CodecContext.create("jpegls", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 48, "gray16le"
    [packet] = encoder.encode(av.VideoFrame.from_ndarray(levels(12), "gray16le")) + encoder.encode()
    data = pydicom.dcmread(dicom("a.dcm", levels(12), 12))
    data.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLSLossless
    data.PixelData = pydicom.encaps.encapsulate([bytes(packet)])
    data.save_as("a.dcm")
    assert_shows_ramp("a.dcm", 12)


def test_dicom_in_12_bit_jpeg():
    scan = Path(pydicom.__file__).parent / "data/test_files/JPGExtended.dcm"
    pixels = np.rint(read_image(scan) / 65535 * 4095)
    assert pixels.shape == (1024, 256)
    assert (pixels[420, 140], pixels[230, 120]) == pytest.approx((244, 95), abs=1)  # as libjpeg decodes them


def test_dicom_is_shown_through_its_window():
    window = {"RescaleSlope": 2, "RescaleIntercept": -100, "WindowCenter": [4100, 5], "WindowWidth": [8191, 9]}
    assert_shows_ramp(dicom("a.dcm", levels(12) + 52, 16, **window), 11)
    assert_shows_ramp(dicom("b.dcm", 4147 - levels(12), 16, "MONOCHROME1", **window), 11)


def test_dicom_that_cannot_be_used_gets_its_cause():
    dicom("frames.dcm", np.stack([levels(12)] * 2), 12)
    Path("cut.dcm").write_bytes(Path(dicom("a.dcm", levels(12), 12)).read_bytes()[:-1000])
    Path("index.dcm").write_bytes(bytes(128) + b"DICM" + bytes(64))
    for name, cause in (("frames", "several frames"), ("cut", "cut off"), ("index", "no DICOM picture")):
        with pytest.raises(InputError, match=f"{name}.dcm.*{cause}"):
            read_image(f"{name}.dcm")


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_is_read_whole_or_not_at_all(mode, progressive):
    Image.fromarray(noise(61, 67, 3)).convert(mode).save("a.jpg", progressive=progressive)
    expected, data = Image.open("a.jpg").convert(mode.replace("CMYK", "RGB")), Path("a.jpg").read_bytes()
    np.testing.assert_array_equal(read_image("a.jpg"), expected)
    Path("padded.jpg").write_bytes(data[:-2] + bytes(40) + data[-2:])  # as webcams write them
    np.testing.assert_array_equal(read_image("padded.jpg"), expected)
    Path("half.jpg").write_bytes(data[: len(data) * 6 // 10] + data[-2:])
    with pytest.raises(InputError, match=r"half\.jpg.*cut off"):
        read_image("half.jpg")


def test_deep_colour_jpeg_2000():
    encoder = av.CodecContext.create("jpeg2000", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.options = 64, 48, "rgb48le", {"pred": "dwt53"}
    [packet] = encoder.encode(av.VideoFrame.from_ndarray(np.dstack([levels(12)] * 3), "rgb48le")) + encoder.encode()
    Path("a.jp2").write_bytes(bytes(packet))
    assert_shows_ramp("a.jp2", 10, bit_depth=12)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp"])
@pytest.mark.parametrize(
    ("dpi", "width"),
    [((150, 300), 128), ((400, 200), 32), ((72, 144), 128), ((72, 71), 64), ((300, 72), 64), ((1, 300), 64)],
)
def test_pixels_are_made_square_unless_the_resolution_is_sloppy(suffix, dpi, width):
    Image.fromarray(levels(8)).save(f"a{suffix}", dpi=dpi)
    assert read_image(f"a{suffix}").shape == (48, width)
    assert read_image(Image.open(f"a{suffix}")).shape == (48, width)
    assert read_image(Image.open(f"a{suffix}").resize((10, 10))).shape == (10, 10)


def test_detectors_files_get_square_pixels():
    stored = levels(12)[:, ::2].copy()
    dicom("a.dcm", stored, 12, PixelSpacing=[0.1, 0.2])
    tifffile.imwrite("a.tif", np.dstack([stored] * 3), resolution=(50, 100))
    sideways = {"resolution": (100, 50), "extratags": [(0x0112, "H", 1, 6)]}
    tifffile.imwrite("b.tif", np.rot90(stored), **sideways)
    tifffile.imwrite("c.tif", np.rot90(np.dstack([stored] * 3)), **sideways)
    for name in ("a.dcm", "a.tif", "b.tif", "c.tif"):
        assert_shows_ramp(name, 10, bit_depth=12)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("width", "box"), [(64, [[10, 5], [20, 15]]), (128, [[20, 5], [40, 15]])])
def test_labels_follow_their_image_to_square_pixels(suffix, width, box):
    Image.fromarray(levels(8)).save(f"a{suffix}", dpi=(150, 300))
    shape = {"label": "dent", "shape_type": "rectangle", "points": box}
    labelme = {"imagePath": f"a{suffix}", "imageWidth": width, "imageHeight": 48, "shapes": [shape]}
    Path("a.json").write_text(json.dumps(labelme))
    [image] = read_labelled(Path())
    assert image.size == (48, 128)
    assert image.shapes[0].box == (20, 5, 40, 15)


def test_a_mask_follows_its_image_to_square_pixels():
    mask = np.zeros((48, 64), np.uint8)
    mask[5:15, 10:20] = 255
    Image.fromarray(levels(8)).save("a.png", dpi=(150, 300))
    Image.fromarray(mask).save("a_mask.png")
    [image] = read_labelled(Path())
    np.testing.assert_array_equal(image.shapes[0].mask(image.size), mask.repeat(2, axis=1) > 0)


def test_a_see_through_colour_becomes_alpha():
    pixels = noise(9, 7, 3)
    Image.fromarray(pixels).save("a.png", transparency=tuple(pixels[0, 0].tolist()))
    assert read_image("a.png")[0, :2, 3].tolist() == [0, 255]


def test_a_bright_16_bit_image_does_not_darken_later_12_bit_ones():
    failures = []
    frames = list(read_frames([levels(16), levels(12)], Camera(), failures.append))
    assert [frame.index for frame in frames] == [0]
    assert "bit_depth" in str(failures[0])
    frames = list(read_frames([levels(16), levels(12)], Camera(bit_depth=12), failures.append))
    assert [frame.white for frame in frames] == [4095]
    assert "more than 12 bits" in str(failures[1])


@pytest.mark.parametrize(
    ("where", "value", "roi"),
    [
        (np.s_[20, 30], 50_000, None),
        (np.s_[0, :40], 33_000, None),
        (np.s_[4:12, 4:40], 65_535, None),
        (np.s_[:10], 40_000, (0, 10, 64, 48)),
    ],
)
def test_hot_pixels_and_counters_say_nothing_of_the_depth(where, value, roi):
    pixels, expected = levels(12), RAMP.copy()
    pixels[where], expected[where] = value, 1
    with pytest.raises(InputError, match="bit_depth"):
        Camera(roi=roi).capture(pixels)
    frame = Camera(roi=roi, bit_depth=12).capture(pixels)
    np.testing.assert_allclose(frame.grey(), expected[frame.origin[1] :], atol=2**-12)
    assert pixels.max() == value


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory through /proc")
def test_an_image_too_large_for_memory_is_one_failure():
    for name, side in (("a", 8), ("b", 9000), ("c", 8)):
        Image.new("L", (side, side)).save(f"{name}.png", compress_level=1)
    script = """
import resource, sys
from indzoo.camera import Camera
from indzoo.io.sources import read_frames
import indzoo.results.report
Camera().capture("a.png")
print([name for name in ("av", "matplotlib", "pydicom", "scipy", "tifffile", "torch") if name in sys.modules])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**25,) * 2)
for frame in read_frames(".", Camera(), print):
    print(frame.source)
"""
    imported, first, failure, last = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert (imported, first, last) == ("[]", "a.png", "c.png")
    assert "b.png is too large for the free memory" in failure


def test_results_keep_their_frame_when_a_camera_reuses_its_buffer():
    buffer = noise(8, 8)
    frame = Camera().capture(buffer)
    buffer[:] = 0
    np.testing.assert_array_equal(frame.pixels, noise(8, 8))
