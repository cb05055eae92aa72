"""The command line: it parses, calls the library and prints. Each command imports only what it uses."""

import inspect
import json
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import indzoo
from indzoo.cli.model_options import NamedModel, first_argument, quieten_lightning, without_further_data
from indzoo.cli.parser import Options
from indzoo.errors import InputError, counted, suggest
from indzoo.io.files import new_outputs, set_aside, user_path
from indzoo.loading import is_exported, refuse_exported, require_pytorch
from indzoo.memory import keep_freed_memory
from indzoo.weights.format import weights_path

Box = tuple[int, int, int, int]
Numbers = Any  # written with commas; see `options`


def demo(out: str = "demo") -> None:
    """Run every model on simulated images, offline.

    Args:
        out: The folder for the pictures, and for report.html, which shows them all.
    """
    require_pytorch("The demo")
    from indzoo.cli.demo import run_demo

    quieten_lightning()
    for path in run_demo(user_path(out)):
        print(path if path.suffix == ".png" else f"To see every job, open {path}")


def list_(cards: bool = False) -> None:
    """List the shipped weights.

    Args:
        cards: Print each card in full: data, terms and scores.
    """
    weights = indzoo.list_weights()
    if cards:
        print(json.dumps(weights, indent=2))
        return
    for name, card in weights.items():
        print(f"{name:24}{card['class']:20}{card['megabytes']:5.2f} MB  {card['job']}")


def predict(
    model: str,
    source: str,
    /,
    out: str,
    roi: Box | None = None,
    bit_depth: int | None = None,
    mm_per_pixel: float | None = None,
    direction: float | None = None,
    limits: str | None = None,
    threshold: float | None = None,
    fps: float | None = None,
    rectangle: Numbers | None = None,
    rectangle_mm: Numbers | None = None,
    width_limits: Numbers | None = None,
    length_limits: Numbers | None = None,
    wear_limit: float | None = None,
    device: str | None = None,
) -> None:
    """Write each result's pictures, results.csv, and report.html to see and correct them in a browser.

    A bad file is listed at the end, and the rest are done.

    Args:
        model: A name from `indzoo list`, or a .safetensors, .ckpt or .onnx file.
        source: An image, a video, a folder, or a glob in quotes.
        out: The folder for the pictures, the table and the page.
        roi: Look only at this box. `none` drops the one that was saved with the weights.
        bit_depth: How many bits of a 16-bit image the camera uses.
        mm_per_pixel: Give sizes in millimetres.
        direction: Of a weld's travel or a tool's edge, in degrees: 0 is right, 90 is up.
        limits: A YAML file of limits on a tyre's geometry.
        threshold: The confidence that a finding needs.
        fps: Frames a second, for a series of images or in place of a video's own.
        rectangle: For a slanted view of a weld, the four corners of a rectangle on the plate, going round.
        rectangle_mm: Its sides: from the first corner to the second, and from the second to the third.
        width_limits: The pool's lowest and highest width, for the weld's summary. Either may be left empty.
        length_limits: The same for its length.
        wear_limit: The VB max at which a tool is worn out: in millimetres if the pixel size is known, else pixels.
        device: cpu or cuda:N. By default a GPU, if there is one that works.
    """
    from tqdm import tqdm

    from indzoo.io.sources import count_frames, list_inputs
    from indzoo.results.report import write_report

    folder = user_path(out)
    files = list_inputs(source, outputs=folder)
    failures: list[InputError] = []
    inspector = _on_device(model, device)
    results = inspector.stream(
        files,
        on_error=failures.append,
        roi=_roi_for(inspector, roi),
        bit_depth=bit_depth,
        mm_per_pixel=mm_per_pixel,
        direction=direction,
        limits=limits,
        threshold=threshold,
        fps=fps,
        rectangle=rectangle,
        rectangle_mm=rectangle_mm,
        width_limits=width_limits,
        length_limits=length_limits,
        wear_limit=wear_limit,
    )
    shown = tqdm(results, total=count_frames(files), unit="image", disable=None)
    earlier = signal.signal(signal.SIGTERM, _stop)  # an exception lets the film be finished
    try:
        done = write_report(shown, folder, files, failures.append, f"{user_path(model).name} on {source}", failures)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    print(f"Wrote {counted(done, 'result')} to {folder / 'results.csv'}. To see them, open {folder / 'report.html'}")
    if failures:
        raise InputError("\n  ".join([f"{len(failures)} of {len(files)} files failed:", *map(str, failures)]))


def _on_device(name: str, device: str | None) -> Any:
    model = indzoo.load(name)
    if is_exported(name):
        if device not in (None, "cpu"):
            raise InputError(f"An exported file runs on the CPU. For --device {device}, give the weights file.")
        return model
    from indzoo.networks.device import choose_device

    return model.to(choose_device(device).device)


def _stop(*_: Any) -> None:
    sys.exit("Stopped before the end. What was finished is kept.")


def fit(
    model: NamedModel,
    /,
    data: str | list[str],
    out: str,
    forget: bool = False,
    mm_per_pixel: float | None = None,
    direction: float | None = None,
    rectangle: Numbers | None = None,
    rectangle_mm: Numbers | None = None,
    **options: Any,
) -> None:
    """Train on your data and keep the best checkpoint.

    Run the same command again to resume. `indzoo fit MODEL --help` lists that model's options too.

    Args:
        model: Weights to fine-tune, or a class name such as FastToolSR to start afresh.
        data: The data folder, and after it any corrections files or further folders.
        out: The .safetensors file to write.
        forget: Go on although the data lacks images or classes that these weights learnt.
        mm_per_pixel: Saved with the weights, so that `predict` gives millimetres.
        direction: Of a weld's travel or a tool's edge, in degrees, saved likewise.
        rectangle: The four corners of a rectangle on a slanted plate, as for `predict`, saved likewise.
        rectangle_mm: Its sides.
    """
    if user_path(out).resolve() == user_path(model.name).resolve():
        raise InputError(f"{out} is the model that training starts from. Give --out another name.")
    try:
        network, options = _built(model, options)
        options |= {"rectangle": rectangle, "rectangle_mm": rectangle_mm}
        trainer = indzoo.fit(network, data, out, forget, mm_per_pixel=mm_per_pixel, direction=direction, **options)
    except SystemExit as stop:  # Lightning answers SIGTERM with the exit status 0
        sys.exit(stop.code or "Training was stopped. Run the same command again to resume.")
    if trainer.is_global_zero:
        print(f"Saved {out}")


def test(model: NamedModel, /, data: str | list[str], out: str = ".", **options: Any) -> None:
    """Score a model on the data's test folder, or else on the images that it was not trained on.

    Args:
        model: A name from `indzoo list`, a .safetensors file or a Lightning .ckpt.
        data: The data folder, and after it any corrections files or further folders.
        out: The folder for report.html, and for pictures such as a confusion matrix.
    """
    from indzoo.results.figure import save_figure

    if model.weights is None:
        raise InputError(
            f"{model.name} is a class, with no trained weights. Give a name from `indzoo list`, or a file."
        )
    network, options = _built(model, options)
    for name, value in indzoo.test(network, data, out, **options).items():
        print(f"{name:48}{value:.4f}")
    for name, figure in network.pictures.items():
        with new_outputs(user_path(out), name, [".png"]) as [path]:
            save_figure(figure, path)
        print(f"Saved {path}")
    print(f"To see the images, wrong ones first, open {user_path(out) / 'report.html'}")


def limit(model: str, /, pass_limit: float, out: str) -> None:
    """Store another pass limit in a line's weights, such as one that `test` printed.

    Args:
        model: The .safetensors file that `fit` wrote.
        pass_limit: Parts with a higher score do not pass.
        out: The .safetensors file to write. An earlier one is kept under another name.
    """
    refuse_exported(model)
    line = indzoo.load(model, pass_limit=pass_limit)
    line.pipeline()  # to hear its objections before any file is moved
    set_aside(weights_path(out))
    line.save(out)
    print(f"Saved {out}")


def export(
    model: str,
    file: str,
    /,
    channels: int | None = None,
    int8: str | None = None,
    roi: Box | None = None,
    bit_depth: int | None = None,
) -> None:
    """Write one ONNX file, which `predict` runs without PyTorch.

    Args:
        model: A name from `indzoo list`, a .safetensors file or a Lightning .ckpt.
        file: The .onnx file to write.
        channels: What the file's own graph takes: 1 for grey, 3 for RGB.
        int8: A folder or video of usual images. Compute in 8 bits, if that changes no verdict or size on them.
        roi: x0,y0,x1,y1 to save in the file, in place of that of the weights.
        bit_depth: How many bits of a 16-bit image the camera uses, saved likewise.
    """
    from indzoo.camera import merge_options, split_options

    refuse_exported(model)
    network: Any = indzoo.load(model)
    network.camera = merge_options(network.camera, {"roi": _roi_for(network, roi), "bit_depth": bit_depth})
    split_options(network.camera)  # to hear its objections now
    network.export_onnx(file, channels, int8)
    print(f"Saved {file}")


COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo,
    "list": list_,
    "predict": predict,
    "fit": fit,
    "test": test,
    "limit": limit,
    "export": export,
}


def _built(model: NamedModel, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    quieten_lightning()
    keep_freed_memory(everything=True)
    network, others = model.built(options)
    return network, others | {"roi": _roi_for(network, options.get("roi"))}


def _roi_for(model: Any, roi: Any) -> Box | None:
    """`--roi none` drops the one that was saved with the weights."""
    if roi == ("none",):
        model.camera["roi"] = roi = None
    return roi


def _parse_for_a_model(options: Options, words: Sequence[str]) -> dict[str, Any]:
    name = first_argument(words)
    if model := NamedModel(name) if name else None:
        model.add_options(options)
    words, further = without_further_data(words, name)
    given = options.parse(words)
    data = [given["data"], *further] if further else given["data"]
    return given | {"model": model or NamedModel(given["model"]), "data": data}


def run(words: Sequence[str]) -> None:
    """Runs one command line, such as ["list", "--cards"]."""
    if not words or words[0] in ("--help", "-h"):
        print(f"usage: indzoo COMMAND [--help] ...\n\n{indzoo.__doc__}\n")
        for name, command in COMMANDS.items():
            print(f"  {name:10}{str(command.__doc__).splitlines()[0]}")
        return
    name, *rest = words
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    options = Options(COMMANDS[name], name)
    given = _parse_for_a_model(options, rest) if name in ("fit", "test") else options.parse(rest)
    parameters = inspect.signature(COMMANDS[name]).parameters.values()
    positional = [given.pop(own.name) for own in parameters if own.kind is own.POSITIONAL_ONLY]
    COMMANDS[name](*positional, **given)


def main() -> None:
    keep_freed_memory()
    try:
        run(sys.argv[1:])
    except (ValueError, OSError) as error:  # optimisers and the Trainer raise ValueError for their arguments too
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        _stop()
    sys.exit(0)
