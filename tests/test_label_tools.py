"""Label files with all the fields that LabelMe, CVAT, Roboflow, labelImg and Ultralytics write."""

import base64
import io
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from label_files import MASK, POINTS, SIZE, X, Y, coco, cvat, labelme, photos, runs, shape, voc, write
from PIL import Image
from pycocotools import mask as coco_masks
from skimage.draw import polygon2mask

from indzoo.data.labels import read_labelled
from indzoo.errors import InputError

CLASSES = ["crack", "划痕", "void"]
HEIGHT, WIDTH = SIZE


class Drawn(NamedTuple):
    name: str
    points: np.ndarray
    box: tuple[int, int, int, int] | None = None
    """The corners before turning, if it is a box."""
    degrees: float = 0

    @property
    def mask(self):
        return polygon2mask(SIZE, self.points[:, ::-1] - 0.5)

    @property
    def is_upright_box(self):
        return self.box is not None and not self.degrees


def draw_shapes(rng):
    """Return up to five polygons, boxes and turned boxes. Each has a cell of the image to itself."""
    shapes = []
    for cell in rng.permutation(6)[: rng.integers(6)]:
        name = str(rng.choice(CLASSES))
        middle = np.array([20 + 40 * (cell % 3), 22 + 45 * (cell // 3)])
        if rng.random() < 0.4:
            corners = int(rng.integers(4, 12))
            angles = (np.arange(corners) + rng.uniform(0, 0.9, corners)) * 2 * np.pi / corners
            rim = rng.uniform(5, 19, corners) * np.exp(1j * angles)
            shapes.append(Drawn(name, np.round(middle + np.column_stack([rim.real, rim.imag]), 2) + 0.003))
        else:
            x, y = rng.integers(3, 13, 2)
            degrees = round(rng.uniform(1, 359), 2) if rng.random() < 0.5 else 0
            rim = np.array([-x - y * 1j, x - y * 1j, x + y * 1j, -x + y * 1j]) * np.exp(1j * math.radians(degrees))
            box = tuple(np.concatenate([middle - (x, y), middle + np.array([x, y])]).tolist())
            shapes.append(Drawn(name, middle + np.column_stack([rim.real, rim.imag]), box, degrees))
    return shapes


def cropped(mask):
    """Return the left and top of a mask's marked pixels, and the part that holds them."""
    rows, columns = np.nonzero(mask)
    top, left = int(rows.min()), int(columns.min())
    return left, top, mask[top : rows.max() + 1, left : columns.max() + 1]


def write_labelme(images, as_masks=False):
    for stem, shapes in images.items():
        entries = []
        for drawn in shapes:
            kind = "polygon" if drawn.box is None else "oriented_rectangle" if drawn.degrees else "rectangle"
            points = drawn.points[[2, 0]] if drawn.is_upright_box else drawn.points  # dragged upwards
            encoded = None
            if as_masks:
                left, top, patch = cropped(drawn.mask)
                kind, points = "mask", [[left, top], [left + patch.shape[1] - 1, top + patch.shape[0] - 1]]
                file = io.BytesIO()
                Image.fromarray(patch.astype(np.uint8)).save(file, "PNG")
                encoded = base64.b64encode(file.getvalue()).decode()
            entries.append(shape(drawn.name, points, kind, group_id=None, description="", flags={}, mask=encoded))
        more = {"version": "5.8.1", "flags": {}, "imagePath": f"{stem}.png", "imageData": None}
        write(f"images/{stem}.json", labelme(shapes=entries, **more))


def write_cvat(images, as_masks=False):
    entries = ""
    for number, (stem, shapes) in enumerate(images.items()):
        entries += f'<image id="{number}" name="{stem}.png" subset="default" width="{WIDTH}" height="{HEIGHT}">'
        for drawn in shapes:
            if as_masks:
                left, top, patch = cropped(drawn.mask)
                tag, (height, width) = "mask", patch.shape
                place = f'rle="{str(runs(patch))[1:-1]}" left="{left}" top="{top}" width="{width}" height="{height}"'
            elif drawn.box:
                tag, place = "box", 'xtl="{:.2f}" ytl="{:.2f}" xbr="{:.2f}" ybr="{:.2f}"'.format(*drawn.box)
                place += f' rotation="{drawn.degrees:.2f}"' if drawn.degrees else ""
            else:
                tag, place = "polygon", 'points="' + ";".join(f"{x},{y}" for x, y in drawn.points) + '"'
            entries += f'<{tag} label="{drawn.name}" source="manual" occluded="0" {place} z_order="0">'
            entries += f'<attribute name="severity">2</attribute></{tag}>'
        entries += "</image>"
    meta = "<version>1.1</version><meta><job><mode>annotation</mode></job><dumped>2027-01-05 10:00:00</dumped></meta>"
    write("annotations.xml", f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{meta}{entries}</annotations>')


def write_cvat_coco(images, as_masks=False):
    listed, entries = [], []
    for number, (stem, shapes) in enumerate(images.items(), 1):
        listed.append({"id": number, "width": WIDTH, "height": HEIGHT, "file_name": f"{stem}.png", "license": 0})
        for drawn in shapes:
            x0, y0, x1, y1 = drawn.box or (*drawn.points.min(0), *drawn.points.max(0))
            outline = [] if drawn.box else [drawn.points.ravel().tolist()]
            entries.append(
                {
                    "id": len(entries) + 1,
                    "image_id": number,
                    "category_id": CLASSES.index(drawn.name) + 1,
                    "segmentation": {"counts": runs(drawn.mask.T), "size": SIZE} if as_masks else outline,
                    "area": float(drawn.mask.sum()),
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "iscrowd": int(as_masks),
                    "attributes": {"occluded": False} | ({"rotation": drawn.degrees} if drawn.box else {}),
                }
            )
    categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(CLASSES, 1)]
    document = {"licenses": [], "info": {}, "categories": categories, "images": listed, "annotations": entries}
    write("annotations/instances_default.json", document)


def write_yolo(images):
    write("data.yaml", f"train: ../images\nnc: 3\nnames: {CLASSES}\nroboflow:\n  version: 1\n")
    for stem, shapes in images.items():
        lines = []
        for drawn in shapes:
            first, last = drawn.points.min(0), drawn.points.max(0)
            pairs = np.array([(first + last) / 2, last - first]) if drawn.is_upright_box else drawn.points
            lines.append(" ".join(map(str, [CLASSES.index(drawn.name), *(pairs / (WIDTH, HEIGHT)).ravel()])))
        write(f"labels/{stem}.txt", "\n".join(lines))


def write_voc(images, turned_by="cvat"):
    bndbox = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    for stem, shapes in images.items():
        objects = ""
        for drawn in shapes:
            x0, y0, x1, y1 = drawn.box or (*drawn.points.min(0), *drawn.points.max(0))
            place = bndbox.format(x0 + 1, y0 + 1, x1, y1)
            if drawn.box is None:  # as Roboflow adds it
                corners = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(drawn.points, 1))
                place += f"<polygon>{corners}</polygon>"
            elif drawn.degrees and turned_by == "cvat":
                angle = f"<attribute><name>rotation</name><value>{drawn.degrees}</value></attribute>"
                place = bndbox.format(*drawn.box) + f"<attributes>{angle}</attributes>"
            elif drawn.degrees:
                place = f"<type>robndbox</type><robndbox><cx>{(x0 + x1) / 2}</cx><cy>{(y0 + y1) / 2}</cy>"
                place += f"<w>{x1 - x0}</w><h>{y1 - y0}</h><angle>{math.radians(drawn.degrees)}</angle></robndbox>"
            objects += (
                f"<object><name>{drawn.name}</name><truncated>0</truncated><difficult>0</difficult>{place}</object>"
            )
        write(f"Annotations/{stem}.xml", voc(f"<filename>{stem}.png</filename><segmented>0</segmented>{objects}"))


def write_mask_files(images, in_colour=False):
    colours = np.uint8([[0, 0, 0], [250, 50, 83], [51, 221, 255], [61, 61, 245]])
    if in_colour:  # CVAT's "Segmentation mask"
        lines = [f"{name}:{r},{g},{b}::" for name, (r, g, b) in zip(["background", *CLASSES], colours, strict=True)]
        write("labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", *lines]))
    else:  # labelme2voc's
        write("class_names.txt", "\n".join(["_background_", *CLASSES]))
    for stem, shapes in images.items():
        numbers = np.zeros(SIZE, np.uint8)
        for drawn in shapes:
            numbers[drawn.mask] = CLASSES.index(drawn.name) + 1
        write(f"SegmentationClass/{stem}.png", colours[numbers] if in_colour else numbers)


EXPORTS = {
    "labelme": write_labelme,
    "labelme masks": lambda images: write_labelme(images, as_masks=True),
    "cvat": write_cvat,
    "cvat masks": lambda images: write_cvat(images, as_masks=True),
    "coco": write_cvat_coco,
    "coco masks": lambda images: write_cvat_coco(images, as_masks=True),
    "yolo": write_yolo,
    "voc": write_voc,
    "rolabelimg": lambda images: write_voc(images, turned_by="rolabelimg"),
    "numbered masks": write_mask_files,
    "coloured masks": lambda images: write_mask_files(images, in_colour=True),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("export", EXPORTS)
def test_any_shapes_read_back_as_the_same_masks(export, seed):
    rng = np.random.default_rng(seed)
    images = {f"part{number}": draw_shapes(rng) for number in range(8)}
    photos(*(f"images/{stem}.png" for stem in images))
    EXPORTS[export](images)
    for record, shapes in zip(read_labelled(Path()), images.values(), strict=True):
        assert record.annotated
        expected, found = np.zeros((2, len(CLASSES), *SIZE), bool)
        for drawn in shapes:
            expected[CLASSES.index(drawn.name)] |= drawn.mask
        for read in record.shapes:
            found[CLASSES.index(read.name)] |= read.mask(SIZE)
        np.testing.assert_array_equal(found, expected)


SQUARE = np.array([[50, 40], [70, 40], [70, 50], [50, 50]])
RING = MASK & ~((abs(X - 60) < 10) & (abs(Y - 45) < 5))
NESTED = [POINTS.ravel().tolist(), SQUARE.ravel().tolist()]
RING_RLE = {"size": SIZE, "counts": coco_masks.encode(np.asfortranarray(RING, np.uint8))["counts"].decode()}
KEYHOLE = np.vstack([POINTS, POINTS[:1], SQUARE[::-1], SQUARE[-1:]])  # how YOLO's converters keep a hole


def cvat_polygon(label, points, z_order=0, inside=""):
    text = ";".join(f"{x},{y}" for x, y in points)
    return f'<polygon label="{label}" points="{text}" z_order="{z_order}">{inside}</polygon>'


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("x.json", labelme(shape(), shape("_background_", SQUARE)), RING),
        ("x.json", labelme(shape("_background_", SQUARE), shape()), MASK),
        ("a.xml", cvat("x.png", cvat_polygon("background", SQUARE, 1) + cvat_polygon("pool", POINTS)), RING),
        ("a.xml", cvat("x.png", cvat_polygon("pool", POINTS) + cvat_polygon("background", SQUARE, -1)), MASK),
        ("a.json", coco("x.png", NESTED, area=int(RING.sum())), RING),
        ("a.json", coco("x.png", NESTED, area=int(MASK.sum())), MASK),
        ("a.json", coco("x.png", RING_RLE), RING),
        ("x.txt", "0 " + " ".join(map(str, (KEYHOLE / (WIDTH, HEIGHT)).ravel())), RING),
    ],
)
def test_a_hole_stays_a_hole(name, content, expected):
    photos("x.png")
    write(name, content)
    (record,) = read_labelled(Path())
    assert len({read.name for read in record.shapes}) == 1
    np.testing.assert_array_equal(np.any([read.mask(SIZE) for read in record.shapes], axis=0), expected)


def test_an_object_that_was_deleted_in_the_tool_is_not_read():
    corners = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in POINTS)
    entry = "<object><name>{}</name><deleted>{}</deleted><polygon><username/>" + corners + "</polygon></object>"
    photos("x.png")
    write("x.xml", voc(entry.format("dent", 1) + entry.format("crack", 0)))
    (crack,) = read_labelled(Path())[0].shapes
    assert crack.name == "crack"
    np.testing.assert_array_equal(crack.mask(SIZE), MASK)


IGNORING_MASK = np.where(X < 5, 255, MASK).astype(np.uint8)
IGNORE_ATTRIBUTE = '<attribute name="ignore">true</attribute>'
POSE = "0 0.5 0.5 0.4 0.4 0.4 0.4 {0} 0.6 0.6 {0}"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"x.json": labelme(shape(), shape("__ignore__", SQUARE))}, "area to ignore"),
        ({"x.json": labelme(shape(flags={"ignore": True}))}, "area to ignore"),
        ({"a.xml": cvat("x.png", cvat_polygon("dent", POINTS, inside=IGNORE_ATTRIBUTE))}, "area to ignore"),
        ({"a.json": coco("x.png", ignore=1)}, "area to ignore"),
        ({"x_mask.png": IGNORING_MASK}, "area to ignore"),
        ({"x_mask.png": IGNORING_MASK, "classes.txt": "background\ndent"}, "area to ignore"),
        ({"x_mask.png": IGNORING_MASK.clip(0, 2), "classes.txt": "background\ndent\nignore"}, "area to ignore"),
        ({"x.json": labelme(shape(points=SQUARE), shape("_background_"))}, "covers all of"),
        ({"a.json": coco("x.png", NESTED)}, "may be a hole"),
        ({"a.json": coco("x.png", [], bbox=[10, 10, 30, 30, 0.4])}, r"x\.png, annotation 1: .* has an angle"),
        ({"a.json": coco("x.png", [], bbox=[10, 10, 30, 30], keypoints=[20, 20, 2])}, "key points"),
        ({"a.json": coco("x.png", [], bbox=[])}, "export in another format"),
        ({"x.txt": POSE.format(""), "data.yaml": "kpt_shape: [2, 2]\nnames: [dent]"}, "key points"),
        ({"x.txt": POSE.format(2)}, "line 1 has the number 2"),
        ({"a.xml": cvat("x.png", '<skeleton label="dent"><points points="1,1"/></skeleton>')}, "skeleton"),
        ({"a.xml": '<annotations><track task_id="1"/><track task_id="2"/></annotations>'}, "several videos"),
    ],
)
def test_what_is_not_read_is_refused_and_never_read_as_another_shape(files, cause):
    photos("x.png")
    for name, content in files.items():
        write(name, content)
    with pytest.raises(InputError, match=cause):
        read_labelled(Path())
