import csv
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import torch
from camera_files import dicom, record
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback
from PIL import ExifTags, Image
from zoo import FAST_NAMES, NAMES, SMALL_MODELS, example, numbers, shipped

import indzoo
from indzoo.cli import main
from indzoo.cli.commands import parse
from indzoo.io.video import frame_count
from indzoo.io.video_writer import video_writer
from indzoo.losses import CannyEdgeL1
from indzoo.simulate.tool import draw_tool
from indzoo.training.settings_hash import constructor_arguments, hash_settings


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command, and gives its exit code or error message, and what it printed."""

    def run(command):
        monkeypatch.setattr("indzoo.cli.commands.keep_freed_memory", lambda **_: None)  # it would outlast the test
        monkeypatch.setattr(sys, "argv", ["indzoo", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def put(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(name, pixels)


@pytest.mark.parametrize("command", ["--help", "list"])
def test_quick_commands_import_no_torch(command):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "indzoo", command], capture_output=True, text=True)
    assert done.returncode == 0
    assert "tool-sr" in done.stdout or "predict" in done.stdout
    assert "torch" not in done.stderr


def test_predict_imports_nothing_that_only_training_needs():
    put("a.png", example("tool-sr"))
    script = "import sys; from indzoo.cli import run\nfor name in ('tool-sr', 'belt-cyclegan'):\n"
    script += "    run(['predict', name, 'a.png', '--out', 'o'])\nprint(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "lightning" in imported
    assert not imported & {"albumentations", "kornia", "lpips", "onnx", "onnxruntime", "timm", "indzoo.data"}


def test_demo_makes_pictures_for_every_model(cli):
    code, printed = cli("demo --out d")
    jobs = {*FAST_NAMES, "tool-wear"}
    assert code == 0
    assert printed.rstrip().endswith(str(Path("d/report.html")))
    assert all(f"<b>{name}</b>" in Path("d/report.html").read_text("utf-8") for name in jobs)
    assert {path.stem.rsplit("_", 1)[0] for path in Path("d").glob("*.png")} == jobs


@pytest.mark.parametrize("name", NAMES)
def test_predict_loses_nothing_and_lists_failures(cli, name):
    good = ["in/=1+1.png", "in/a.jpg", "in/a.png", "in/子/a.png"]
    for file in good:
        put(file, example(name))
    Path("in/bad.png").write_text("not an image")
    Path("in/bad.mp4").write_text("not a video")
    for _ in range(2):  # the second run finds the first one's pictures inside its input folder
        error, _ = cli(f"predict {name} in --out in/out")
        assert "2 of 6" in error
        assert "bad.png" in error
        assert "bad.mp4" in error
        assert [row["source"] for row in rows("in/out/results.csv")] == good
    pictures = [row["picture"] for table in Path("in/out").glob("results*.csv") for row in rows(table)]
    assert len(set(pictures)) == 8
    assert not any(picture.startswith("=") for picture in pictures)
    assert all(Path("in/out", picture.lstrip("'")).is_file() for picture in pictures)


@pytest.mark.parametrize("name", FAST_NAMES)
def test_predict_takes_a_folder_as_users_keep_it(cli, name):
    grey, folder = example(name)[:96, :128], Path(".hidden/Día[1]")
    for file in ("frame10.JPG", "frame2 (a).Tif", ".ipynb_checkpoints/a.png"):
        put(str(folder / file), grey)
    for file in ("Thumbs.db", "._a.png", "README.md", "empty.png"):
        (folder / file).touch()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(grey)).save(folder / "frame3.png", exif=exif)
    Image.fromarray(grey).save(folder / "pages.tif", save_all=True, append_images=[Image.fromarray(grey)])
    Image.fromarray(np.full((9, 9), np.nan, np.float32)).save(folder / "nan.tif")
    put(str(folder / "twelve.png"), grey.astype(np.uint16) * 16)
    (folder / "cut.png").write_bytes((folder / "frame3.png").read_bytes()[:-200])
    (folder / "huge.pgm").write_bytes(b"P5 40000 40000 255 ")

    error, _ = cli(f"predict {name} {folder} --out o")
    causes = {
        "cut": "cut off",
        "empty": "empty",
        "huge": "limit",
        "nan": "NaN",
        "pages": "pages",
        "twelve": "--bit-depth",
    }
    for line, (stem, cause) in zip(error.splitlines()[1:], causes.items(), strict=True):
        assert cause in line.split(f"{stem}.", 1)[1]
    table = rows("o/results.csv")
    assert [Path(row["source"]).name for row in table] == ["frame2 (a).Tif", "frame3.png", "frame10.JPG"]
    assert np.array_equal(*(indzoo.read_image(Path("o", row["picture"])) for row in table[:2]))
    assert cli(f"predict {name} {folder / 'twelve.png'} --out o --bit-depth 12")[0] == 0


def test_a_weld_video_gives_a_table_a_film_and_a_plot(cli):
    pool = cv2.cvtColor(example("pool-hed"), cv2.COLOR_GRAY2RGB)
    with video_writer(Path("weld.mp4"), 20, pool.shape[:2]) as add_frame:
        for frame in (pool, pool, pool * 0, pool):
            add_frame(frame)
    assert cli("predict pool-hed weld.mp4 --out o --mm-per-pixel 0.1 --direction 0 --roi 1,0,192,191")[0] == 0
    table = rows("o/results.csv")
    assert [float(row["time"]) for row in table] == pytest.approx([0, 0.05, 0.1, 0.15])
    assert [(row["found"], bool(row["width"])) for row in table[1:3]] == [("True", True), ("False", False)]
    assert frame_count(Path("o/weld_overlay.mp4")) == 4
    assert Path("o/weld_over_time.png").is_file()


def test_a_video_that_ends_early_keeps_its_good_frames(cli):
    video = cv2.VideoWriter("cut.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 64))
    for frame in np.random.default_rng(0).integers(0, 255, (20, 64, 64, 3), np.uint8):
        video.write(frame)
    video.release()
    Path("cut.avi").write_bytes(Path("cut.avi").read_bytes()[:50_000])
    assert "cut.avi ends early" in cli("predict pool-hed cut.avi --out o")[0]
    assert 0 < len(rows("o/results.csv")) < 20


def test_fit_from_scratch_then_test(cli):
    for number in range(4):
        put(f"tools/{number}.png", draw_tool(np.random.default_rng(number), 96).astype(np.uint16) * 16)
    options = "--scale 2 --layers 1 --patch 16 --max-steps 3 --bit-depth 12 --accelerator cpu"
    assert cli(f"fit FastToolSR --data tools --out a.safetensors {options}")[0] == 0
    model = indzoo.load("a.safetensors")
    assert (model.scale, model.bit_depth, len(model.provenance.seen)) == (2, 12, 3)
    code, printed = cli("test a.safetensors --data tools")
    assert code == 0
    assert "psnr" in printed


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict tool_sr in --out o", "Did you mean tool-sr"),
        ("predict tool-sr missing --out o", "missing does not exist"),
        ("predict tool-sr in --out in", "holds the input images"),
        ("predict tool-sr in --out o --roi 1,2,3", "four whole numbers"),
        ("predict tool-sr in --out o --device gpu9", "--device"),
        ("fit tool-sr --data in --out a.safetensors --max-epoch 1", "Did you mean --max-epochs"),
        ("fit tool-sr --data in --out a.safetensors --batch-size many", "--batch-size"),
        ("fit tool-sr --data in --out a.safetensors --accelerator toaster", "toaster"),
        ("fit tool-sr --data in --out a.safetensors --scale 2", "from scratch"),
        ("fit tool-sr --data in --out a.pt", ".safetensors"),
        ("fit pool-hed --data in --out a.safetensors", "has no label"),
        ("fit sheet-defect-net --data in --out a.safetensors", "each class"),
        ("fit belt-cyclegan --data in --out a.safetensors", "too small"),
        ("fit tool-sr --data in --out a.safetensors --learning-rate", "--learning-rate: expected one"),
        ("fit tool-sr --data in --out a.safetensors --batch-size 2.5", "--batch-size"),
        ("fit tool-sr --data in --out a.safetensors --group (", "regular expression"),
        ("fit tool-sr --data in --out a.safetensors --learning-rate 1e9 --max-steps 4", "diverged"),
        ("fit belt-cyclegan --data in --out a.safetensors --belt 850,1150", "not columns"),
        ("export tool-sr a.txt", ".onnx"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(cli, command, message):
    put("in/a.png", example("tool-sr"))
    assert message in cli(command)[0]


def test_fit_resumes_after_a_kill_unless_the_data_has_changed():
    def fit(die_at=None):
        torch.manual_seed(0)
        model, epochs = SMALL_MODELS["tool-sr"](), []

        def start(trainer, _):
            if trainer.current_epoch == die_at:
                raise MemoryError
            epochs.append(trainer.current_epoch)

        watch = [LambdaCallback(on_train_epoch_start=start)]
        with suppress(MemoryError):
            indzoo.fit(model, data, "a.safetensors", max_epochs=3, callbacks=watch, accelerator="cpu")
        return epochs

    put("in/a.png", example("tool-sr"))
    data = indzoo.ToolDataModule("in", epoch_samples=4)  # used again and again, as in a notebook
    assert [fit(die_at=2), fit(), fit(die_at=2)] == [[0, 1], [2], [0, 1]]
    Path("in/a.png").rename("in/b.png")
    assert fit() == [0, 1, 2]
    assert sorted(path.stem for path in Path().glob("*.safetensors")) == ["a", "a-earlier"]


def test_a_killed_fit_does_not_resume_with_another_loss(capsys):
    def kill(trainer, _):
        if trainer.current_epoch == 1:
            raise MemoryError

    put("in/a.png", example("tool-sr"))
    options = {"max_epochs": 2, "epoch_samples": 4, "accelerator": "cpu"}
    for threshold, resumes in ((0.1, False), (0.15, False), (0.1, True)):
        model = SMALL_MODELS["tool-sr"]()
        model.loss = CannyEdgeL1(threshold)
        with pytest.raises(MemoryError):
            indzoo.fit(model, "in", "a.safetensors", callbacks=LambdaCallback(on_train_epoch_start=kill), **options)
        assert ("Resuming" in capsys.readouterr().out) == resumes


def weighted_l1(weight):
    return lambda output, target: weight * (output - target).abs().mean()


def loss_with_a_global(weight):
    return eval("lambda output, target: WEIGHT * (output - target).abs().mean()", {"WEIGHT": weight})


@pytest.mark.parametrize(
    "setting",
    [
        CannyEdgeL1,
        weighted_l1,
        loss_with_a_global,
        lambda value: partial(torch.nn.functional.huber_loss, delta=value),
        lambda value: torch.nn.CrossEntropyLoss(torch.tensor([1, value])),
        lambda value: {"unlabelled": Path(f"clips-{value}")},
        lambda value: constructor_arguments([EarlyStopping("val_loss", min_delta=value)]),
    ],
)
def test_settings_are_hashed_by_value(setting):
    assert hash_settings(setting(0.1)) == hash_settings(setting(0.1))
    assert hash_settings(setting(0.1)) != hash_settings(setting(0.15))


def test_a_terminated_fit_fails_and_keeps_its_checkpoint(cli, monkeypatch):
    def terminate(model):
        if model.current_epoch == 1:
            signal.raise_signal(signal.SIGTERM)

    put("in/a.png", example("tool-sr"))
    command = "fit tool-sr --data in --out a.safetensors --max-epochs 3 --epoch-samples 4 --accelerator cpu"
    before = signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch:
        patch.setattr(indzoo.FastToolSR, "on_train_epoch_start", terminate)
        assert "again to resume" in cli(command)[0]
        assert not Path("a.safetensors").exists()
    signal.signal(signal.SIGTERM, before)
    code, printed = cli(command)
    assert code == 0
    assert "Resuming" in printed


@pytest.mark.parametrize("name", NAMES)
def test_predict_reads_a_detectors_files_alike_and_names_what_it_cannot(cli, name, monkeypatch):
    grey = cv2.resize(example(name), (80, 64))
    deep, twelve = grey.astype(np.uint16) * 257, np.rint(grey * (4095 / 255)).astype(np.uint16)
    put("in/a.png", grey)
    tifffile.imwrite("in/b.tif", 65535 - deep, photometric="miniswhite")
    dicom(Path("in/c.dcm"), 4095 - twelve, 12, "MONOCHROME1")
    Path("in/d.pgm").write_bytes(b"P5 80 64 4095\n" + twelve.astype(">u2").tobytes())
    put(f"in/{'划' * 82}.png", grey)
    record("in/e.mkv", [deep], "ffv1", form="gray16le")
    put("in/large.png", np.tile(grey, (2, 2)))
    Path("in/photo.heic").write_bytes(bytes(40))
    pipeline = shipped(name).pipeline()
    runner = type(pipeline.new_tracker() or pipeline)
    run = runner.run

    def with_little_memory(self, network, frames, options):
        if any(frame.size != grey.shape for frame in frames):
            raise MemoryError
        return run(self, network, frames, options)

    monkeypatch.setattr(runner, "run", with_little_memory)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    for out in ("first", "second"):  # the first run's pictures lie in the second one's input
        error, _ = cli(f"predict {name} ~/in --out ~/in/{out}")
        assert "2 of 8" in error
        assert "photo.heic" in error
        assert "large.png (160x128) is too large" in error
        assert len(rows(f"in/{out}/results.csv")) == 6
    first, *others = shipped(name).stream("in", on_error=[].append)
    assert len(others) == 5
    assert all(np.abs(numbers(other) - numbers(first)).mean() < 0.01 for other in others)


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [
        ("fit ToolWear --data d --land flank,chip", "land", ["flank", "chip"]),
        ("fit ToolWear --data d --land flank", "land", "flank"),
        ("fit ToolWear --data d --group T.{1,2}", "group", "T.{1,2}"),
        ("fit ToolWear --data d --any-direction", "any_direction", True),
        ("fit FastPoolHED --data d --sides 512,384", "sides", [512, 384]),
        ("fit FastPoolHED --data d --sides 512", "sides", [512]),
        ("fit FastPoolHED --data d --sides [512,384]", "sides", [512, 384]),
        ("predict m s --width-limits ,2.4", "width_limits", (None, 2.4)),
        ("predict m 0 --frame-size 1920,1080", "frame_size", (1920, 1080)),
        ("predict m s --direction -90", "direction", -90),
        ("predict m s --limits a,b.yaml", "limits", "a,b.yaml"),
        ("predict m s --certificate camera.pem", "certificate", "camera.pem"),
    ],
)
def test_an_options_type_says_how_it_is_read(command, name, value):
    command_name, *words = command.split()
    assert parse(command_name, [*words, "--out", "o"])["options"] == {name: value}


@pytest.mark.parametrize("option", ["--roi none", "--config null.yaml", "--config empty.yaml"])
def test_no_roi_drops_the_saved_one(cli, option):
    put("a.png", example("tool-sr")[:20, :30])
    Path("null.yaml").write_text("roi: null")
    Path("empty.yaml").write_text("roi:")
    model = SMALL_MODELS["tool-sr"]()
    model.camera["roi"] = (0, 0, 10, 10)
    model.save("a.safetensors")
    assert cli(f"predict a.safetensors a.png --out o {option}")[0] == 0
    [row] = rows("o/results.csv")
    assert indzoo.read_image(Path("o", row["picture"])).shape[:2] == (20 * model.scale, 30 * model.scale)


def test_a_models_options_have_help_and_can_stand_in_a_file(cli):
    code, printed = cli("fit pool-hed --help")
    assert code == 0
    assert "--canny-low" not in printed
    assert all(text in printed for text in ("--batch-norm", "--simulated-share", "--roi", "--max-epochs", "AdamW's"))
    put("in/a.png", example("tool-sr"))
    Path("a.yaml").write_text(
        "data: in\nlayers: 1\nmax_steps: 1\nmax_time: 60\nlearning_rate: 1e-5\nroi: [0, 0, 50, 60]\npatch: 8"
    )
    assert cli("fit --config a.yaml FastToolSR --out a.safetensors --layers 2 --epoch_samples=4 --lpips")[0] == 0
    model = indzoo.load("a.safetensors")
    assert [model.hparams[key] for key in ("layers", "learning_rate", "lpips")] == [2, 1e-5, True]
    assert model.camera == {"roi": [0, 0, 50, 60], "trained_sizes": [[64, 64], [64, 64]]}
