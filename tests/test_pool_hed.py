"""PoolHED: its geometry, its labels and its training data."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import binary_fill_holes, label
from skimage.draw import polygon2mask
from zoo import shipped, trainer

import indzoo
from indzoo.geometry import fill, measure_outline, trace_region, trace_ridge
from indzoo.images import to_bytes
from indzoo.io.video_writer import video_writer
from indzoo.networks.hed import HED
from indzoo.networks.pixels import outline
from indzoo.simulate.pool import draw_pools

SIZE = (90, 120)


def ellipse(degrees=0.0, centre=(60.2, 44.7), axes=(40, 22)):
    turn = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    points = (axes[0] * np.cos(turn) + 1j * axes[1] * np.sin(turn)) * np.exp(-1j * np.radians(degrees))
    return np.stack([points.real + centre[0], points.imag + centre[1]], 1).astype(np.float32)


MASK = fill(ellipse(), SIZE)


def labelme(**more):
    shapes = [{"label": "pool", "points": (ellipse() + 0.5).tolist(), "shape_type": "polygon"}]
    return json.dumps({"shapes": shapes, "imageHeight": SIZE[0], "imageWidth": SIZE[1]} | more)


def frame(name, seed=0):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    cv2.imwrite(name, (MASK * 150 + np.random.default_rng(seed).integers(0, 40, SIZE)).astype(np.uint8))


def target():
    data = indzoo.PoolDataModule(".")
    data.setup("fit")
    return data.splits["train"][0].distance() > 0


@pytest.mark.parametrize("degrees", [0, 30, -70])
def test_an_ellipse_measures_as_its_formula_says(degrees):
    shape = measure_outline(ellipse(degrees))
    assert (*shape[:3], *shape.centroid) == pytest.approx((44, 80, np.pi * 40 * 22, 60.2, 44.7), rel=1e-3)
    assert shape.direction == pytest.approx(degrees, abs=0.01)
    assert measure_outline(ellipse(degrees), degrees + 90).width == pytest.approx(80, rel=1e-3)
    np.testing.assert_array_equal(fill(ellipse(degrees), SIZE), polygon2mask(SIZE, ellipse(degrees)[:, ::-1]))


def test_tracing_is_sub_pixel_and_closes_gaps():
    y, x = np.indices(SIZE)
    distance = (30.3 - np.hypot(x - 60.4, y - 44.1)).astype(np.float32)
    assert measure_outline(trace_region(distance)).width == pytest.approx(60.6, abs=0.05)
    broken_ring = np.exp(-((distance / 3) ** 2)) * (np.abs(x - 60) > 5)
    assert measure_outline(trace_ridge(broken_ring)[0]).area == pytest.approx(np.pi * 30.3**2, rel=0.03)


@pytest.mark.parametrize("size", [(64, 64), (83, 101)])
def test_side_outputs_line_up_with_the_input(size):
    network = HED(width=0.05)
    with torch.no_grad():
        for conv in (module for module in network.modules() if isinstance(module, torch.nn.Conv2d)):
            torch.nn.init.dirac_(conv.weight)
            conv.bias.zero_()
        image = torch.zeros(1, 1, *size)
        image[..., 32:48, 32:48] = 1
        sides = network(image)[0]
    for side in sides:
        assert np.average(np.indices(size), (1, 2), side.numpy()) == pytest.approx([39.5, 39.5], abs=0.01)


def test_shipped_weights_give_one_thin_closed_outline_of_the_right_size():
    errors = []
    for image, distance in zip(*draw_pools(7, 8, empty=0), strict=True):
        pool = shipped("pool-hed").predict(image)
        if not pool.found:
            continue
        errors.append(abs(pool.width / measure_outline(trace_region(distance[0].numpy())).width - 1))
        if not pool.cut_off:
            assert label(pool.edges, np.ones((3, 3)))[1] == 1
            assert np.array_equal(binary_fill_holes(pool.edges), pool.mask)
            assert not cv2.erode(pool.edges.astype(np.uint8), np.ones((2, 2))).any()
    assert len(errors) >= 7
    assert np.median(errors) < 0.02


def test_millimetres_and_roi():
    image = to_bytes(draw_pools(7, 1, empty=0)[0][0, 0].numpy())
    pixels = shipped("pool-hed").predict(image)
    scaled = shipped("pool-hed").predict(np.pad(image, 50), roi=(50, 50, 434, 434), mm_per_pixel=0.1)
    assert (scaled.width, scaled.area) == pytest.approx((pixels.width / 10, pixels.area / 100), rel=1e-4)
    assert scaled.centroid == pytest.approx(np.add(pixels.centroid, 50) / 10, rel=1e-4)


@pytest.mark.parametrize("name", ["pool-hed", "pool-hed-paper"])
@pytest.mark.parametrize("level", [0, 255])
def test_no_pool_has_no_sizes(name, level):
    pool = shipped(name).predict(np.full(SIZE, level, np.uint8))
    assert not pool.found
    assert not pool.mask.any()
    assert not pool.edges.any()
    assert [pool.width, pool.length, pool.area, pool.centroid, pool.contour] == [None] * 5


def palette(path):
    picture = Image.fromarray(MASK.astype(np.uint8)).convert("P")
    picture.putpalette([255, 255, 255, 0, 0, 90])
    picture.save(path)


LABELS = {
    "x.png": lambda path: cv2.imwrite(path, MASK.astype(np.uint8)),
    "x_mask.png": lambda path: cv2.imwrite(path, MASK.astype(np.uint16) * 65535),
    "x_Label.png": palette,
    "x.bmp": lambda path: cv2.imwrite(path, MASK[..., None] * np.uint8([0, 0, 128])),
    "x.jpg": lambda path: cv2.imwrite(path, MASK * np.uint8(255)),
    "x_edge.png": lambda path: cv2.imwrite(path, outline(torch.from_numpy(MASK)).numpy() * np.uint8(255)),
    "x.json": lambda path: Path(path).write_text(labelme(), "utf-8-sig"),
}


@pytest.mark.parametrize("name", LABELS)
def test_every_kind_of_label_gives_the_same_target(name):
    frame("images/x.png")
    Path("masks").mkdir()
    LABELS[name](f"masks/{name}")
    np.testing.assert_array_equal(target(), MASK)


def test_a_rotated_photo_lines_up_with_its_polygon():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(MASK * np.uint8(255))).save("x.jpg", exif=exif)
    Path("x.json").write_text(labelme())
    np.testing.assert_array_equal(target(), indzoo.read_image("x.jpg") > 127)


def test_bad_labels_are_named_before_training():
    frame("x.png")
    with pytest.raises(indzoo.InputError, match=r"x\.png has no label"):
        target()
    for text, cause in ((labelme(imageWidth=64), "is for 64x90"), (labelme()[:50], "is cut off")):
        Path("x.json").write_text(text)
        with pytest.raises(indzoo.InputError, match=f"x.json {cause}"):
            target()


@pytest.mark.parametrize("augmentation", ["wide", "paper"])
def test_three_frames_train_and_labels_follow_the_image(augmentation):
    for seed in range(3):
        frame(f"weld_{seed}.png", seed)
        Path(f"weld_{seed}.json").write_text(labelme())
    data = indzoo.PoolDataModule(".", augmentation, simulated_share=0, batch_size=1, epoch_samples=12)
    trainer(max_steps=1).fit(indzoo.FastPoolHED(size=128, width=12), data)
    assert len(data.splits["train"]) == 3
    batches = list(data.train_dataloader())
    assert {images.shape[-1] for images, _ in batches} == ({128} if augmentation == "wide" else {256, 384, 512})
    for images, distance in batches:
        assert np.corrcoef(images.ravel(), (distance > 0).ravel())[0, 1] > 0.95


@pytest.mark.parametrize("model", [indzoo.PoolHED(width=0.06), indzoo.FastPoolHED(width=12)])
def test_empty_labels_give_every_weight_a_finite_gradient(model):
    loss = model.training_loss(*draw_pools(0, 2, 128, empty=1))
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(model.parameters())))


@pytest.mark.parametrize(
    ("mask", "cause"), [(~MASK * 255, "black ground"), (MASK * (127 + 128 * np.tri(*SIZE)), "classes")]
)
def test_ambiguous_masks_are_refused(mask, cause):
    frame("x.png")
    cv2.imwrite("x_mask.png", mask.astype(np.uint8))
    with pytest.raises(indzoo.InputError, match=cause):
        target()


def test_only_the_pools_polygon_counts():
    frame("x.png")
    spool = {"label": "wire_spool", "points": [[0, 0], [20, 0], [0, 20]]}
    Path("x.json").write_text(labelme(shapes=[*json.loads(labelme())["shapes"], spool]))
    np.testing.assert_array_equal(target(), MASK)


def test_one_labelled_frame_is_helped_by_unlabelled_ones(capsys):
    frame("data/x.png")
    Path("data/x.json").write_text(labelme())
    for seed in (1, 2):
        frame(f"data/unlabelled/{seed}.png", seed)
    with video_writer(Path("data/weld.mp4"), 10, SIZE) as add_frame:
        for seed in (1, 2):
            add_frame(cv2.imread(f"data/unlabelled/{seed}.png"))
    model, data = indzoo.load("pool-hed", size=128), indzoo.PoolDataModule("data", simulated_share=0, epoch_samples=24)
    indzoo.fit(model, data, "fitted.safetensors", max_epochs=3, enable_progress_bar=False, logger=False)
    assert "Helped by 4 unlabelled frames" in capsys.readouterr().out
    assert len(data.pseudo_labelled) == 4
    for labelled in data.pseudo_labelled:
        assert (labelled.mask() & MASK).sum() / (labelled.mask() | MASK).sum() > 0.9
    assert shipped("pool-hed").refiner
    assert indzoo.load("fitted.safetensors").refiner is None


@pytest.mark.parametrize("roots", [["old", "new"], ["new", "old"]])
def test_the_unlabelled_frames_of_every_folder_help(roots):
    for seed, root in enumerate(["old", "new"]):
        frame(f"{root}/x.png", seed)
        Path(f"{root}/x.json").write_text(labelme())
    for seed, root in enumerate(["old", "new", "new"], 2):
        frame(f"{root}/unlabelled/{seed}.png", seed)
    data = indzoo.PoolDataModule(roots, num_workers=2)
    data.setup("fit")
    assert len(data.unlabelled_samples()) == 3
    loader = data.train_dataloader()
    assert loader.num_workers == 2
    assert not loader.persistent_workers
