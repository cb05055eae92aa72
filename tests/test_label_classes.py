"""Which images a sheet model learns as good parts, and which as defects."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from label_files import CORNER, coco, labelme, photos, shape, write

import indzoo
from indzoo.data.sheet.classes import SheetLabels
from indzoo.errors import InputError
from indzoo.good_class import usual_good_class
from indzoo.io.files import fingerprint

CRACK = shape("crack")


def learnt(*roots, **options):
    """Return each image's class by its file's stem, and what `fit` prints."""
    data = indzoo.SheetDataModule(roots or ".", **options)
    data.setup("fit")
    labels = {example.image.path.stem: example.label for split in data.splits.values() for example in split}
    return labels, data.summary("fit")


def labelled(name, *shapes, **flags):
    photos(f"{name}.png")
    write(f"{name}.json", labelme(shapes=list(shapes), flags=flags))


def write_coco(outlined, empty):
    names = [f"{name}.png" for name in (*outlined, *empty)]
    photos(*names)
    boxes = [{"image_id": number, "category_id": 1, "bbox": [20, 20, 30, 30]} for number in range(len(outlined))]
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    write("all.json", {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "crack"}]})


def write_tags(**tags):
    photos(*(f"images/{stem}.png" for stem in tags))
    entries = ""
    for stem, names in tags.items():
        entries += f'<image name="{stem}.png">' + "".join(f'<tag label="{name}"/>' for name in names) + "</image>"
    write("annotations.xml", f"<annotations>{entries}</annotations>")


def correct(file, labels, day=1, session=""):
    """Save corrections as a report page does. A label is a class, or the XML of shapes."""
    entries = ""
    for name, label in labels.items():
        inside = label if "<" in label else f'<tag label="{label}"/>'
        entries += f'<image name="{Path(name).absolute()}" sha256="{fingerprint(Path(name))}">{inside}</image>'
    offered = "<labels><label><name>good</name></label><label><name>crack</name></label></labels>"
    meta = f"<source>indzoo report</source><dumped>2027-01-0{day}</dumped><session>{session}</session>"
    write(file, f"<annotations><meta>{meta}<task>{offered}</task></meta>{entries}</annotations>")


def test_a_flag_is_the_class_and_an_image_with_none_set_is_left_out():
    labelled("a", good=True, crack=False)
    labelled("b", good=False, crack=True)
    labelled("c", good=False, crack=False)
    labelled("d", __ignore__=True)
    labels, printed = learnt()
    assert labels == {"a": "good", "b": "crack"}
    assert "Left out: 2 images" in printed


@pytest.mark.parametrize("tags", [["crack", "dent"], ["crack", "checked"], ["crack", "good"]])
def test_several_tags_are_a_question(tags):
    write_tags(a=["good"], b=["crack"], c=tags)
    with pytest.raises(InputError, match=r"c\.png is marked as"):
        learnt()


def test_a_tag_in_a_coco_file_is_the_class():
    photos("a.png", "b.png")
    document = {
        "images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}],
        "categories": [{"id": 1, "name": "ok"}, {"id": 2, "name": "crack"}],
        "annotations": [{"id": n, "image_id": n, "category_id": n} for n in (1, 2)],
    }
    write("labels_default.json", document)
    assert learnt()[0] == {"a": "ok", "b": "crack"}


@pytest.mark.parametrize(("folder", "flag"), [("good", "checked"), ("crack", "good"), ("NG", "ok")])
def test_a_flag_that_contradicts_its_folder_is_a_question(folder, flag):
    labelled("crack/a", CRACK)
    labelled(f"{folder}/b", **{flag: True})
    with pytest.raises(InputError, match=r"b\.png is marked as .* but sorted as"):
        learnt()


def test_a_flag_that_outlined_images_have_too_is_no_class():
    labelled("a", CRACK, checked=True)
    labelled("b", checked=True)
    with pytest.raises(InputError, match="only the tag 'checked'"):
        learnt()


@pytest.mark.parametrize("folder", ["NG", "NG_0105", "rejects", "不合格", "cracked", "Nacharbeit"])
def test_rejects_that_are_listed_but_not_outlined_stop_the_fit(folder):
    photos("ok/a.png")
    write_coco([f"{folder}/b"], [f"{folder}/c"])
    with pytest.raises(InputError, match=rf"c\.png has no shapes, but lies in '{folder}'"):
        learnt()


def test_the_name_of_the_data_folder_counts_too():
    labelled("NG/images/a", CRACK)
    labelled("NG/images/b")
    for root in ("NG", "."):
        with pytest.raises(InputError, match="lies in 'NG'"):
            learnt(root)


def test_a_reject_with_no_outline_keeps_the_class_of_its_folder():
    photos("good/a.png", "NG/e.png")
    write_coco(["crack/b", "NG/f"], ["crack/c", "dent/d"])
    assert learnt()[0] == {"a": "good", "b": "crack", "c": "crack", "d": "dent", "e": "NG", "f": "crack"}


@pytest.mark.parametrize("folder", ["images", "left", "coil7"])
def test_images_that_are_good_only_for_being_empty_are_counted(folder):
    write_coco([f"{folder}/a"], [f"{folder}/b", "coil8/c"])
    labels, printed = learnt()
    assert labels == {"a": "crack", "b": "good", "c": "good"}
    assert "Taken as good only because no label marks anything: 2 images" in printed


@pytest.mark.parametrize("folder", ["todo", "unlabelled", "To_Check_2", "待标注"])
def test_an_empty_image_that_nobody_has_looked_at_is_left_out(folder):
    write_coco(["images/a"], ["images/b", f"{folder}/c"])
    labels, printed = learnt()
    assert labels == {"a": "crack", "b": "good"}
    assert "Left out: 1 image" in printed


def test_an_empty_image_that_is_named_as_a_reject_stops_the_fit():
    write_coco(["NG_001"], ["OK_001", "NG_002"])
    with pytest.raises(InputError, match=r"NG_002\.png has no shapes, but is named as a reject"):
        learnt()


def test_an_area_that_a_cvat_attribute_marks_to_ignore_is_refused_in_coco_too():
    photos("a.png")
    write("all.json", coco("a.png", attributes={"ignore": True}))
    with pytest.raises(InputError, match="ignore"):
        learnt()


def test_yolo_images_with_no_label_file_are_counted():
    photos("a.png", "b.png")
    write("a.txt", "0 0.5 0.5 0.2 0.2")
    assert "no label marks anything: 1 image, such as b.png" in learnt()[1]


def test_an_export_that_dropped_every_shape_is_refused():
    write_coco([], ["a", "b"])
    with pytest.raises(InputError, match="no shape in any"):
        learnt()


def test_an_image_whose_only_shape_is_a_sliver_is_never_good():
    photos("good/a.png")
    labelled("b", CRACK)
    labelled("c", shape("crack", CORNER[:2]))
    labels, printed = learnt()
    assert labels == {"a": "good", "b": "crack"}
    assert "Left out: 1 shape with no area. The first is in c.json, c.png" in printed


@pytest.mark.parametrize("folders", [["pass"], ["合格"], ["OK"], ["i.O."], ["OK", "good"], ["no-defects", "pass"]])
def test_good_parts_are_one_class_under_any_usual_names(folders):
    photos(*(f"{folder}/{number}.png" for number, folder in enumerate(folders)))
    labelled("fail/a", CRACK)
    labels, printed = learnt()
    assert labels.pop("a") == "crack"
    assert set(labels.values()) == {folders[0]}
    assert f"Good parts: {folders[0]} ({len(folders)}). Defects: crack (1)." in printed


def test_good_parts_of_a_further_folder_join_the_first():
    photos("line/good/a.png", "line/crack/b.png", "pass/c.png")
    assert learnt("line", "pass")[0] == {"a": "good", "b": "crack", "c": "good"}


def test_a_model_keeps_its_name_for_good_parts():
    photos("pass/a.png", "crack/b.png")
    assert SheetLabels([Path()], None, "fine", ["fine", "crack"]).good == "fine"
    assert usual_good_class(["crack", "pass", "合格"]) is None  # a stored classifier of these passes nothing


def test_a_box_named_ok_marks_a_good_part():
    labelled("a", shape("ok", kind="rectangle"))
    labelled("b", shape("OK", kind="rectangle"), CRACK)
    assert learnt()[0] == {"a": "OK", "b": "crack"}


@pytest.mark.parametrize(
    ("good", "other", "is_outlined"),
    [
        ("Gutteile", "crack", True),
        ("Gutteile", "NG", False),
        ("Gutteile", "defects", False),
        ("no_crack", "crack", False),
        ("uncracked", "crack", False),
        ("GoodParts", "crack", False),
        ("OK品", "crack", False),
        ("0", "1", False),
        ("No", "Yes", False),
    ],
)
def test_an_unclear_good_class_is_a_question_that_normal_class_answers(good, other, is_outlined):
    photos(f"{good}/a.png", f"{other}/b.png")
    if is_outlined:
        labelled(f"{other}/b", CRACK)
    with pytest.raises(InputError, match=f"{good}.*--normal-class"):
        learnt()
    assert f"Good parts: {good} (1)" in learnt(normal_class=good)[1]


def test_a_second_folder_that_may_be_good_is_a_question():
    photos("good/a.png", "good_2/b.png", "crack/c.png")
    with pytest.raises(InputError, match="Is 'good_2' a class of good parts"):
        learnt()


def test_a_mistyped_normal_class_is_refused():
    photos("good/a.png")
    labelled("b", CRACK)
    with pytest.raises(InputError, match="normal_class 'godo' is not a class"):
        learnt(normal_class="godo")


def test_defects_alone_need_no_option_and_the_lack_of_good_parts_is_said():
    photos("uneven/a.png", "edge_defect/b.png", "no_thread/c.png")
    labels, printed = learnt()
    assert labels == {"a": "uneven", "b": "edge_defect", "c": "no_thread"}
    assert "No class is taken for good parts" in printed


def test_classes_are_found_below_batches():
    photos("day1/good/a.png", "day1/crack/b.png", "2027-01-05/good/c.png", "week12/d.png")
    photos("第13周/e.png", "review/f.png")
    labels, printed = learnt()
    assert labels == {"a": "good", "b": "crack", "c": "good"}
    assert "Left out: 3 images" in printed


@pytest.mark.parametrize("image", ["monday/good/c.png", "good/NG/c.png"])
def test_an_image_in_folders_that_disagree_is_a_question(image):
    photos("good/a.png", "crack/b.png", image)
    with pytest.raises(InputError, match=r"c\.png lies in both"):
        learnt()


def test_the_folders_inside_a_root_of_good_parts_are_no_defects():
    photos("good/left/a.png", "good/right/b.png")
    with pytest.raises(InputError, match="is named for good parts"):
        learnt("good")


def test_a_partly_outlined_batch_is_no_class():
    photos("good/a.png", "Woche12/c.png")
    labelled("Woche12/b", CRACK)
    assert learnt()[0] == {"a": "good", "b": "crack"}


@pytest.mark.parametrize("file", ["line/a.xml", "downloads/a.xml"])
@pytest.mark.parametrize("inspected", ["monday", "line/monday"])
def test_the_unchecked_images_of_a_corrected_folder_are_left_out(file, inspected):
    photos("line/good/a.png", "line/crack/b.png", "monday/c.png", "monday/d.png")
    shutil.copytree("monday", "line/monday")
    correct(file, {f"{inspected}/c.png": "good"})
    labels, printed = learnt("line") if file.startswith("line") else learnt("line", file)
    assert labels == {"a": "good", "b": "crack", "c": "good"}
    assert "Left out: 1 image" in printed


@pytest.mark.parametrize("label", ["ok", '<tag label="OK"/><box label="OK" xtl="5" ytl="5" xbr="20" ybr="20"/>'])
def test_a_correction_named_ok_is_a_good_part(label):
    photos("line/合格/a.png", "line/crack/b.png", "today/c.png")
    correct("a.xml", {"today/c.png": label})
    assert learnt("line", "a.xml")[0] == {"a": "合格", "b": "crack", "c": "合格"}


@pytest.mark.parametrize(
    ("sort", "file"), [(shutil.move, "line/a.xml"), (shutil.copy, "line/a.xml"), (shutil.copy, "a.xml")]
)
def test_an_image_that_was_corrected_to_good_and_then_sorted_as_a_defect_is_a_defect(sort, file):
    photos("line/good/a.png", "line/crack/b.png", "today/c.png")
    correct(file, {"today/c.png": "good"})
    sort("today/c.png", "line/crack")
    labels, printed = learnt("line") if file.startswith("line") else learnt("line", file)
    assert labels == {"a": "good", "b": "crack", "c": "crack"}
    assert "1 image corrected to good" in printed


def test_an_image_that_was_corrected_to_good_and_then_moved_to_a_new_folder_is_a_question():
    photos("line/good/a.png", "line/dent/b.png", "today/c.png")
    correct("line/a.xml", {"today/c.png": "good"})
    shutil.move("today/c.png", "line/dent")
    with pytest.raises(InputError, match="new class of defect, or a batch"):
        learnt("line")


def test_a_correction_outranks_the_folder_that_its_image_was_inspected_in():
    photos("line/good/a.png", "line/crack/b.png", "line/crack/c.png")
    correct("a.xml", {"line/crack/c.png": "good"})
    assert learnt("line", "a.xml")[0] == {"a": "good", "b": "crack", "c": "good"}


@pytest.mark.parametrize("folder", ["line", "downloads"])
@pytest.mark.parametrize(
    ("second_name", "sessions", "repeats", "is_undone"),
    [
        ("corrections-2027-01-01-ab12 (1).xml", ("", ""), True, True),
        ("corrections-2027-01-02-ab12.xml", ("", ""), False, False),  # perhaps another inspector's
        ("corrections-2027-01-02-cd34.xml", ("", ""), True, False),
        ("renamed.xml", ("x", "x"), False, True),
        ("corrections-2027-01-02-ab12.xml", ("x", "y"), True, False),
    ],
)
def test_a_later_save_of_the_same_page_takes_back_what_it_lacks(folder, second_name, sessions, repeats, is_undone):
    photos("line/good/a.png", "line/crack/b.png", "today/c.png", "today/d.png", "today/e.png")
    files = [f"{folder}/corrections-2027-01-01-ab12.xml", f"{folder}/{second_name}"]
    correct(files[0], {"today/c.png": "crack", "today/d.png": "good"}, 1, sessions[0])
    correct(files[1], {"today/d.png" if repeats else "today/e.png": "good"}, 2, sessions[1])
    labels, _ = learnt("line") if folder == "line" else learnt("line", *files)
    assert labels.get("c") == (None if is_undone else "crack")


def test_frames_of_one_scene_with_no_good_class_are_a_question():
    photos(*(f"line/{folder}/{folder}{number}.png" for folder in ("Gutteile", "Kratzer") for number in range(5)))
    with pytest.raises(InputError, match=r"Gutteile or Kratzer\?.*same scene"):
        learnt("line")
    assert "Good parts: Gutteile" in learnt("line", normal_class="Gutteile")[1]
    shutil.move("line", "defects")
    assert "No class is taken for good parts" in learnt("defects")[1]


def write_noise(side, **counts):
    rng = np.random.default_rng(0)
    for folder, count in counts.items():
        for number in range(count):
            write(f"{folder}/{number}.png", rng.integers(256, size=(side, side), dtype=np.uint8))


def test_large_frames_that_are_mostly_of_one_class_are_a_question():
    write_noise(240, Gutteile=20, Kratzer=5)
    with pytest.raises(InputError, match="most of them are 'Gutteile'"):
        learnt()


@pytest.mark.parametrize(("side", "dents"), [(64, 5), (240, 20)])
def test_crops_of_defects_need_no_answer(side, dents):
    write_noise(side, Delle=dents, Kratzer=20)
    assert "No class is taken for good parts" in learnt()[1]


@pytest.mark.parametrize(
    ("tool", "document"),
    [
        ("Label Studio", [{"annotations": [{"result": [{"from_name": "label", "to_name": "image", "value": {}}]}]}]),
        ("VIA", {"b.png1": {"filename": "b.png", "regions": [{"shape_attributes": {"name": "rect"}}]}}),
        ("Supervisely", {"objects": [{"classTitle": "crack", "geometryType": "polygon"}]}),
        ("Datumaro", {"categories": {}, "items": [{"id": "b", "annotations": [{"label_id": 0}]}]}),
        ("Create ML", [{"image": "b.png", "annotations": [{"label": "crack", "coordinates": {}}]}]),
    ],
)
def test_outlines_in_a_format_that_is_not_read_are_never_dropped_silently(tool, document):
    photos("good/a.png", "crack/b.png")
    write("export.json", document)
    with pytest.raises(InputError, match=f"{tool}'s format"):
        learnt()
    labelled("crack/b", CRACK)
    assert learnt()[0] == {"a": "good", "b": "crack"}
