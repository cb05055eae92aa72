"""Small label files and photos, for the tests of the label readers."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.draw import polygon2mask

SIZE = (90, 120)
TURN = np.linspace(0, 2 * np.pi, 40, endpoint=False)
POINTS = np.round(np.stack([60.7 + 40 * np.cos(TURN), 45.2 + 22 * np.sin(TURN)], 1), 2)
MASK = polygon2mask(SIZE, POINTS[:, ::-1] - 0.5)
WHITE = MASK * np.uint8(255)
CORNER = [[0, 0], [20, 0], [0, 20]]
Y, X = np.indices(SIZE) + 0.5


def write(name, content, **options):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray | Image.Image):
        (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, **options)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8", newline="")


def photos(*names):
    """Write a different picture for each name."""
    for name in names:
        write(name, (MASK * 150 + np.random.default_rng(list(name.encode())).integers(30, 90, SIZE)).astype(np.uint8))


def shape(label="pool", points=POINTS, kind="polygon", **more):
    return {"label": label, "points": np.asarray(points).tolist(), "shape_type": kind} | more


def labelme(*shapes, **more):
    return {"shapes": list(shapes or [shape()]), "imageHeight": SIZE[0], "imageWidth": SIZE[1]} | more


def coco(name, segmentation=None, category=1, **more):
    outline = [POINTS.ravel().tolist()] if segmentation is None else segmentation
    return {
        "images": [{"id": 7, "file_name": name, "height": SIZE[0], "width": SIZE[1]}],
        "categories": [{"id": 0, "name": "all"}, {"id": category, "name": "pool"}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": category, "segmentation": outline} | more],
    }


def cvat(name, shapes, more=""):
    return f'<annotations><image name="{name}" width="120" height="90" {more}>{shapes}</image></annotations>'


def voc(objects):
    return f"<annotation><size><width>120</width><height>90</height></size>{objects}</annotation>"


def runs(marked):
    changes = np.flatnonzero(np.diff(marked.ravel(), prepend=False))
    return np.diff([0, *changes, marked.size]).tolist()
