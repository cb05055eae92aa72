import base64
import io
import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from label_files import CORNER, MASK, POINTS, SIZE, WHITE, X, Y, coco, cvat, labelme, photos, runs, shape, voc, write
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks
from scipy.ndimage import binary_erosion

import indzoo
from indzoo.data.labels import label_notes, pool_regions, read_labelled
from indzoo.data.labels.wear import wear_lands
from indzoo.errors import InputError
from indzoo.images import read_image


def encoded(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def palette(indices):
    picture = Image.fromarray(indices.astype(np.uint8)).convert("P")
    picture.putpalette([255, 255, 255, 0, 0, 90] + [9] * 762)
    return picture


def read(root="."):
    return read_labelled(Path(root))


def targets(root="."):
    return list(pool_regions(read(root)))


def described(root="."):
    return {r.path.as_posix(): (r.split, r.label, [s.name for s in r.shapes], r.annotated) for r in read(root)}


def with_speck(ground, pool, speck):
    pixels = np.array([ground, pool, speck], np.uint8)[MASK.astype(int)]
    pixels[2:5, 2:5] = speck
    return pixels


RLE = {"size": SIZE, "counts": coco_masks.encode(np.asfortranarray(MASK, np.uint8))["counts"].decode()}
YOLO = "1 " + " ".join(f"{value:.6f}" for value in (POINTS / SIZE[::-1]).ravel())
CVAT_POLYGON = '<polygon label="pool" points="' + ";".join(f"{x},{y}" for x, y in POINTS) + '"/>'
CVAT_MASK = (
    f'<mask label="pool" left="10" top="20" width="100" height="50" rle="{str(runs(MASK[20:70, 10:110]))[1:-1]}"/>'
)
VOC_POLYGON = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(POINTS, 1))
VOC_BOX = (
    "<object><name>pool</name><bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>40</ymax></bndbox></object>"
)
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))
VOID = np.where(cv2.dilate(WHITE, np.ones((5, 5))) > WHITE, 255, MASK)

# The image, and then the files that label it.
LAYOUTS = {
    "labelme": ("x.png", {"x.json": "\ufeff" + json.dumps(labelme())}),
    "labelme apart": ("images/x.jpg", {"标注/x.json": labelme(imagePath="..\\images\\x.jpg")}),
    "labelme renamed": ("images/x.jpg", {"json/other.json": labelme(imagePath="C:\\old\\x.jpg")}),
    "labelme among photos": ("labels/x.png", {"labels/x.json": labelme(), "camera.json": "{", "x.txt": "gain 3"}),
    "labelme strip": ("x.png", {"x.json": labelme(shape(kind="linestrip"))}),
    "labelme mask": (
        "x.png",
        {"x.json": labelme(shape(points=[[10, 20], [109, 69]], kind="mask", mask=encoded(WHITE[20:70, 10:110])))},
    ),
    "labelme with its conversions": ("x.png", {"x.json": labelme(), "x_mask.png": WHITE, "all.json": coco("x.png")}),
    "coco": ("train2017/x.png", {"annotations/instances_train2017.json": coco("x.png")}),
    "coco rle": ("images/x.png", {"result.json": coco("images\\x.png", RLE)}),
    "coco runs": ("x.png", {"_annotations.coco.json": coco("x.png", {"size": SIZE, "counts": runs(MASK.T)})}),
    "yolo": ("images/train/x.png", {"labels/train/x.txt": YOLO + "\r\n\r\n", "data.yaml": "names: [arc, pool]"}),
    "yolo unnamed": ("x.png", {"x.txt": f"\ufeff{YOLO}\r{YOLO}\r"}),
    "cvat": ("images/x.png", {"annotations.xml": cvat("x.png", CVAT_POLYGON)}),
    "cvat mask": ("images/x.png", {"annotations.xml": cvat("x.png", CVAT_MASK)}),
    "cvat video": (
        "images/frame_000003.PNG",
        {
            "annotations.xml": '<annotations><track label="pool">'
            + CVAT_POLYGON.replace('label="pool"', 'frame="3" outside="0"')
            + CVAT_POLYGON.replace('label="pool"', 'frame="4" outside="1"')
            + "</track></annotations>"
        },
    ),
    "cvat colours": (
        "JPEGImages/x.jpg",
        {
            "SegmentationClass/x.png": with_speck([0, 128, 0], [250, 50, 83], [9, 9, 200]),
            "Annotations/x.xml": voc(""),
            "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,128,0::\npool:250,50,83::\narc:9,9,200::",
        },
    ),
    "voc polygon": ("x.jpg", {"x.xml": voc(f"<object><name>pool</name><polygon>{VOC_POLYGON}</polygon></object>")}),
    "voc masks": (
        "VOC2012/JPEGImages/x.jpg",
        {
            "VOC2012/Annotations/x.xml": voc(VOC_BOX),
            "VOC2012/SegmentationClass/x.png": palette(VOID),
            "VOC2012/SegmentationObject/x.png": palette(VOID),
        },
    ),
    "roboflow masks": (
        "valid/x_png.rf.0a.jpg",
        {
            "valid/x_png.rf.0a_mask.png": with_speck(0, 2, 1),
            "valid/_classes.csv": "Pixel Value, Class\n0, background\n1, arc\n2, pool",
        },
    ),
    "mvtec": ("test/weld1/x.png", {"ground_truth/weld1/x_mask.png": WHITE}),
    "a folder a class": ("images/x.png", {"masks/pool/x.png": WHITE, "masks/arc/x.png": with_speck(0, 0, 255)}),
    "mask 0/1": ("images/x.png", {"masks/x.png": MASK.astype(np.uint8)}),
    "mask 16 bits": ("x.png", {"x_mask.png": MASK * np.uint16(65535)}),
    "mask palette": ("x.png", {"x_Label.png": palette(MASK)}),
    "mask colour": ("train_images/x.png", {"train_masks/x.bmp": MASK[..., None] * np.uint8([128, 0, 0])}),
    "mask viridis": ("x.png", {"x_gt.png": np.uint8([[68, 1, 84], [253, 231, 36]])[MASK.astype(int)]}),
    "mask on a clear layer": ("x.png", {"x_mask.png": MASK[..., None] * np.uint8([0, 0, 0, 255])}),
    "mask jpeg": ("images/x.png", {"labels/x.jpg": WHITE}),
    "mask beside a jpeg": ("x.jpg", {"x.png": WHITE}),
    "mask of the edge": ("images/x.png", {"edges/x_edge.png": (MASK & ~binary_erosion(MASK)) * np.uint8(255)}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_format_gives_the_same_target(layout):
    image, files = LAYOUTS[layout]
    photos(image)
    for name, content in files.items():
        write(name, content)
    (record,) = pickle.loads(pickle.dumps(read()))
    assert (record.path, record.size) == (Path(image), SIZE)
    assert record.label in (None, "weld1")
    np.testing.assert_array_equal(targets(), [MASK])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.json", labelme(shape(points=[[50, 40], [10, 20]], kind="rectangle"))),
        ("all.json", coco("x.png", [], bbox=[10, 20, 40, 20])),
        ("x.txt", "0 0.25 0.333333 0.333333 0.222222"),
        ("all.xml", cvat("x.png", '<box label="pool" xtl="10" ytl="20" xbr="50" ybr="40"/>')),
        ("x.xml", voc(VOC_BOX)),
        ("_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n\nx.png,120,90,pool,10,20,50,40"),
    ],
)
def test_every_format_gives_the_same_box_and_a_pool_refuses_it(name, content):
    photos("x.png")
    write(name, content)
    (box,) = read()[0].shapes
    assert (box.kind, box.box) == ("box", (10, 20, 50, 40))
    np.testing.assert_array_equal(box.mask(SIZE), (abs(X - 30) < 20) & (abs(Y - 30) < 10))
    with pytest.raises(InputError, match="Draw a polygon"):
        targets()


def test_round_turned_and_thin_shapes_cover_what_their_formulas_say():
    photos("x.png", "y.png")
    write("x.json", labelme(shape("a", [[5, 40], [5, 60]], "circle"), shape("b", [[10, 40.5], [99, 40.5]], "line")))
    ellipse = '<ellipse label="a" cx="60" cy="45" rx="30" ry="10" rotation="45"/>'
    write("all.xml", cvat("y.png", ellipse + '<box label="a" xtl="30" ytl="35" xbr="90" ybr="55" rotation="45"/>'))
    circle, line, oval, box = (shape.mask(SIZE) for record in read() for shape in record.shapes)
    along, across = (X - 60 + Y - 45) / 2**0.5, (Y - 45 - X + 60) / 2**0.5
    np.testing.assert_array_equal(circle, np.hypot(X - 5, Y - 40) < 20)
    np.testing.assert_array_equal(oval, np.hypot(along / 30, across / 10) < 1)
    np.testing.assert_array_equal(box, (abs(along) < 30) & (abs(across) < 10))
    assert np.flatnonzero(line[:, 50]).tolist() == list(range(37, 44))


def test_a_picture_inside_its_labelme_file_is_read():
    write("x.json", labelme(imagePath="gone.png", imageData=encoded(WHITE)))
    (record,) = read()
    assert record.embedded
    assert record.path == Path("x.json")
    np.testing.assert_array_equal(read_image(record.picture()) > 0, targets()[0])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("label", ["x.json", "x.txt", "x_mask.png", "masks/x.png"])
def test_a_rotated_photo_lines_up_with_its_label(label, orientation):
    exif = Image.Exif()
    exif[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    write("turn.png", WHITE, exif=exif)
    stored = np.asarray(ImageOps.exif_transpose(Image.open("turn.png")))
    exif[0x0112] = orientation
    write("data/x.jpg", stored, exif=exif)
    write(f"data/{label}", {"x.json": labelme(), "x.txt": YOLO, "x_mask.png": WHITE, "masks/x.png": stored}[label])
    np.testing.assert_array_equal(targets("data"), [read_image("data/x.jpg") > 127])


@pytest.mark.parametrize(
    ("image", "split", "label"),
    [
        ("images/train/{}/0.png", "train", "{}"),
        ("Valid/images/{}/0.png", "val", "{}"),
        ("{}/coil1/0.png", None, "{}"),
        ("{}/test/0.png", "test", "{}"),
        ("line3/train/{}/0.png", "train", "{}"),
        ("line3/images/{}/0.png", None, "{}"),
        ("{}/test2/left_edge.png", None, "{}"),
        ("{}/solder_mask.png", None, "{}"),
        ("line3/JPEGImages/{}.png", None, None),
    ],
)
def test_folders_give_the_split_and_the_class(image, split, label):
    names = ["edges", "划痕"]
    photos(*map(image.format, names))
    assert described() == {image.format(n): (split, label and label.format(n), [], False) for n in names}


def test_mvtec_names_masks_by_folder_and_needs_none_for_good_parts():
    photos("train/good/000.png", "test/good/000.png", "test/cut/000.png", "test/hole/000.png", "test/hole/001.png")
    write("ground_truth/cut/000_mask.png", WHITE)
    write("ground_truth/hole/000_mask.png", WHITE)
    assert described() == {
        "train/good/000.png": ("train", "good", [], True),
        "test/good/000.png": ("test", "good", [], True),
        "test/cut/000.png": ("test", "cut", ["cut"], True),
        "test/hole/000.png": ("test", "hole", ["hole"], True),
        "test/hole/001.png": ("test", "hole", [], False),
    }


@pytest.mark.parametrize("root", [".", "data.yaml"])
def test_yolo_takes_names_and_splits_from_its_yaml_and_knows_backgrounds(root):
    photos("a/images/0.png", "a/images/1.png", "b/images/0.png", "test/images/0.png")
    write("a/labels/0.txt", YOLO)
    write("b/labels/0.txt", "")
    write("data.yaml", "path: /content/gone\ntrain: ../a/images\nval: [b/images]\ntest:\nnames:\n  0: arc\n  1: no")
    assert described(root) == {
        "a/images/0.png": ("train", None, ["no"], True),
        "a/images/1.png": ("train", None, [], True),
        "b/images/0.png": ("val", None, [], True),
        "test/images/0.png": ("test", None, [], False),
    }


def test_splits_come_from_coco_names_voc_lists_and_cvat_subsets():
    photos(*(f"images/{n}.png" for n in range(6)))
    write("annotations/instances_train.json", coco("0.png"))
    write("annotations/instances_val.json", coco("1.png", category=5))
    write("all.xml", cvat("2.png", "", 'subset="Test"'))
    write("ImageSets/Main/trainval.txt", "3\n4\n")
    write("ImageSets/Main/val.txt", "4\n")
    assert [record.split for record in read()] == ["train", "val", "test", "train", "val", None]
    assert described("annotations/instances_val.json") == {"images/1.png": ("val", None, ["pool"], True)}


def test_the_same_name_in_two_folders_keeps_its_own_label():
    photos("images/weld1/0.png", "images/weld2/0.png")
    write("masks/weld1/0.png", WHITE)
    write("masks/weld2/0.png", np.zeros(SIZE, np.uint8))
    np.testing.assert_array_equal(targets(), [MASK, np.zeros(SIZE)])
    Path("images/weld1/0.png").rename("images/weld1/1.png")
    with pytest.raises(InputError, match=r"weld1.0\.png has no image"):
        read()


@pytest.mark.parametrize(
    ("pixels", "names"),
    [
        (with_speck(0, 1, 2), ["1", "2"]),
        (with_speck(0, 128, 255), ["128", "255"]),
        (with_speck([0, 0, 0], [0, 255, 0], [255, 0, 0]), ["#00ff00", "#ff0000"]),
        (np.where(Y == 2.5, 200, MASK * 100).astype(np.uint8), ["100", "200"]),
    ],
)
def test_a_mask_of_several_classes_keeps_the_smallest_and_a_pool_refuses_it(pixels, names):
    photos("x.png")
    write("x_mask.png", pixels)
    first, _ = shapes = read()[0].shapes
    assert [shape.name for shape in shapes] == names
    np.testing.assert_array_equal(first.mask(SIZE), MASK)
    with pytest.raises(InputError, match=r"(?s)several classes.*x_mask\.png"):
        targets()


@pytest.mark.parametrize("soften", ["blur", "shrink", "jpeg"])
def test_a_soft_edge_is_not_a_class(soften):
    photos("x.png")
    soft = {
        "blur": cv2.GaussianBlur(WHITE, (0, 0), 3),
        "shrink": cv2.blur(WHITE, (2, 2)),
        "jpeg": cv2.imdecode(cv2.imencode(".jpg", WHITE)[1], cv2.IMREAD_GRAYSCALE),
    }[soften]
    write("x_mask.png", soft)
    np.testing.assert_array_equal(targets(), [soft > 127])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"x.json": json.dumps(labelme())[:50]}, r"x\.json is cut off"),
        ({"x.json": labelme(imageWidth=64)}, r"x\.json is for 64x90"),
        ({"x.json": labelme(shape(points=POINTS + 100))}, "outside the 120x90 picture"),
        ({"x.json": labelme(shape(points=POINTS / SIZE[::-1]))}, "between 0 and 1"),
        ({"x.json": labelme(shape(points=[*CORNER, [np.nan, 3]]))}, "NaN"),
        ({"x.json": labelme(shape(points=CORNER[:2]))}, "only 2 points"),
        ({"x.json": labelme(shape(points=[[1, 1], [5, 5], [9, 9]]))}, "encloses nothing"),
        ({"x.json": labelme(shape(" "))}, "no label"),
        ({"x.json": labelme(shape("Dent"), shape("dent"))}, "'dent' is spelt 'Dent'"),
        ({"x.json": '{"shapes": [{"label": "熔池"}]}'.encode("gbk")}, r"x\.json is not UTF-8 text"),
        ({"y.json": labelme()}, r"y\.json has no image"),
        ({"x.json": labelme(), "x.bmp": np.random.default_rng(0).integers(255, size=SIZE, dtype="u1")}, "same name"),
        ({"x.json": labelme(), "x_mask.png": with_speck(0, 0, 255)}, "both label x.png"),
        ({"all.json": coco("y.png")}, r"'y\.png' has no image"),
        ({"all.json": coco("x.png", category_id=3)}, "no category with the id 3"),
        ({"all.json": coco("x.png", RLE | {"counts": RLE["counts"][:20]})}, "annotation 1 is cut off"),
        ({"all.xml": cvat("x.png", CVAT_POLYGON)[:-9]}, r"all\.xml is cut off"),
        ({"all.json": ""}, r"all\.json is cut off"),
        ({"x.txt": YOLO.encode("utf-16")}, r"x\.txt is not UTF-8"),
        ({"x.txt": "0 30 30 20 20"}, "between 0 and 1"),
        ({"x.txt": "0 0,5 0,5 0,2 0,2"}, "line 1"),
        ({"x.txt": YOLO, "classes.txt": "pool"}, "class 1, which has no name"),
        ({"x.txt": YOLO, "train/classes.txt": "a\nb", "val/classes.txt": "b\na"}, "Number the classes alike"),
        ({"x_mask.png": WHITE[:50]}, r"x_mask\.png is for 120x50"),
        ({"x_mask.png": ~WHITE}, "black ground"),
        ({"x_mask.jpg": MASK.astype(np.uint8)}, "JPEG can't keep"),
        ({"x_mask.jpg": np.where(X < 60, WHITE // 3, WHITE)}, "several classes"),
        ({"x_mask.png": with_speck(0, 1, 2), "classes.txt": "background\npool"}, "value 2, which has no name"),
        ({"x_mask.png": cv2.blur(np.where(X < 60, WHITE // 2, WHITE), (2, 1))}, "several classes with blurred"),
        ({"x.json": '{"shapes":' + "[" * 200_000 + "]" * 200_000 + "}"}, r"x\.json is nested too deeply"),
        ({"data.yaml": "names: " + "[" * 1000 + "]" * 1000}, r"data\.yaml: it is nested too deeply"),
        ({"data.yaml": ALIASES + "names: [*a9]"}, r"data\.yaml: .* too many aliases"),
        ({"x.txt": YOLO, "data.yaml": "names: [[a], [b]]"}, "must be a list of the classes"),
        ({"x.xml": voc("<object>" * 50_000 + "</object>" * 50_000)}, r"x\.xml"),
        ({"_annotations.createml.json": []}, "Export as COCO"),
    ],
)
def test_what_is_wrong_for_every_model_is_named(files, cause):
    photos("x.png")
    for name, content in files.items():
        write(name, content)
    with pytest.raises(InputError, match=cause):
        read()


def test_all_problems_are_named_at_once():
    photos("x.png", "y.png")
    write("x.json", "{")
    write("y.json", labelme(imageWidth=64))
    write("z_mask.png", WHITE)
    with pytest.raises(InputError, match=r"(?s)x\.json.*z_mask\.png.*y\.json"):
        read()


def frames(**shapes):
    for name, labels in shapes.items():
        photos(f"{name}/0.png")
        write(f"{name}/0.json", labelme(shapes=[shape(n, CORNER if "wire" in n else POINTS) for n in labels]))


def test_only_the_pool_counts_however_it_is_named():
    frames(a=["pool", "wire_spool"], b=["Pool", "wire_spool"], c=["熔池"], d=["wire_spool"], e=[])
    np.testing.assert_array_equal(targets(), [MASK, MASK, MASK, np.zeros(SIZE), np.zeros(SIZE)])


@pytest.mark.parametrize(
    ("shapes", "name"),
    [
        ({"a": ["pool"], "b": ["poool"]}, "poool"),
        ({"a": ["pool", "pool2"]}, "pool2"),
        ({"a": ["pool"], "b": ["bead"]}, "bead"),
        ({"a": ["pool", "arc"], "b": ["arc", "arc"]}, "arc"),
        ({"train": ["pool", "arc"], "val": ["arc"]}, "arc"),
        ({"train": ["bath"], "val": ["arc"]}, "arc"),
    ],
)
def test_a_stray_label_never_makes_an_empty_frame(shapes, name):
    frames(**shapes)
    with pytest.raises(InputError, match=f"'{name}'"):
        pool_regions(read())


@pytest.mark.parametrize("files", [{"y.json": labelme()}, {"y.txt": YOLO}, {"all.json": coco("y.png")}])
def test_a_frame_without_a_label_is_not_an_empty_one(files):
    photos("x.png", "y.png")
    write(*next(iter(files.items())))
    with pytest.raises(InputError, match=r"x\.png has no label") as error:
        targets()
    assert "empty" not in str(error.value)


@pytest.mark.parametrize(("masks_of", "name"), [(pool_regions, "pool"), (wear_lands, "wear")])
@pytest.mark.parametrize(("folder", "flag"), [("b", "{}"), ("b", "NG"), ("{}", None), ("rejects", None)])
def test_an_image_that_is_said_to_need_an_outline_is_not_an_empty_one(masks_of, name, folder, flag):
    folder = folder.format(name)
    photos("a/0.png", f"{folder}/1.png")
    write("a/0.json", labelme(shape(name)))
    write(f"{folder}/1.json", labelme(shapes=[], flags={flag.format(name): True} if flag else {}))
    with pytest.raises(InputError, match=r"1\.png: it has no outline"):
        masks_of(read())


def test_a_stray_click_is_left_out_and_counted():
    photos("x.png", "y.png", "z.png", "empty.png")
    write("x.json", labelme(shape(), shape(points=CORNER[:2])))
    write("y.json", labelme(shape(points=[[5, 5], [5, 5]], kind="rectangle")))
    write("z.json", labelme())
    write("empty.json", labelme(shapes=[]))
    empty, x, y, _ = records = read()
    np.testing.assert_array_equal(list(pool_regions([x, empty])), [MASK, np.zeros(SIZE)])
    assert y.passed_over
    assert not y.annotated
    slivers, assumed = label_notes(records, "having no pool")
    assert "2 shapes with no area. The first is in x.json, x.png" in slivers
    assert "having no pool only because no label marks anything: 1 image, such as empty.png" in assumed


@pytest.mark.parametrize("data_class", [indzoo.PoolDataModule, indzoo.WearDataModule, indzoo.BeltDataModule])
def test_every_job_says_what_it_left_out_or_assumed(data_class):
    photos("x.png", "y.png")
    write("x.json", labelme(shape("defect"), shape("defect", CORNER[:2])))
    write("y.json", labelme(shapes=[]))
    data = data_class(".")
    data.setup("test")
    assert "1 shape with no area" in data.summary("fit")
    if data_class is not indzoo.BeltDataModule:
        assert "no label marks anything: 1 image" in data.summary("fit")


def test_an_edge_is_closed_by_the_border_or_refused():
    photos("x.png")
    write("x_mask.png", (X == 30.5) * np.uint8(255))
    np.testing.assert_array_equal(targets(), [X < 31])
    write("x_mask.png", ((X == 30.5) & (Y < 50)) * np.uint8(255))
    with pytest.raises(InputError, match="not closed"):
        targets()


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na/0.png,划痕\nb/0.png,dent\n",
        '\ufeffLabel;File name;note\r\n划痕;a\\0.png;"x;y"\r\n;;\r\n dent ;b\\0.png;\r\n',
        "sep=,\nLine 3 defects,,\n\nimage,class,\na/0.png,划痕,\nb/0.png,dent,",
        "a/0.png\t划痕\nb/0.png\tdent\n",
    ],
)
def test_label_tables_as_spreadsheets_save_them(text):
    photos("a/0.png", "b/0.png", "unlisted.png")
    write("t.csv", text)
    assert described("t.csv") == {"a/0.png": (None, "划痕", [], False), "b/0.png": (None, "dent", [], False)}


def test_a_table_gives_splits_and_groups_and_keeps_the_shapes_beside_its_images():
    photos("train/x.png")
    write("train/x.json", labelme(shape("dent")))
    write("labels.csv", "file,label,split,group\nx.png,dent,valid,coil 7")
    assert described() == {"train/x.png": ("val", "dent", ["dent"], True)}
    assert read()[0].group == "coil 7"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("file,label\na/0.png,划痕".encode("gbk"), "CSV UTF-8"),
        (b"file,label\n0.png,x", "line 2: 2 files named"),
        (b"file,label\na/0.png,", "no label"),
        (b"file,label\na/0.png,Dent\nb/0.png,dent", "'dent' is spelt 'Dent'"),
        (b"who,what\nx,y", "heading"),
    ],
)
def test_ambiguous_label_tables_name_the_cause(data, message):
    photos("a/0.png", "b/0.png")
    write("t.csv", data)
    with pytest.raises(InputError, match=message):
        read("t.csv")
