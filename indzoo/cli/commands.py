"""The command line: it parses, calls the library and prints. Each command imports only what it uses."""

import inspect
import json
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import indzoo
from indzoo.cli.model_options import NamedModel, first_argument, quieten_lightning, without_further_data
from indzoo.cli.parser import CommandParser
from indzoo.errors import InputError, counted, suggest
from indzoo.io.files import PathLike, is_url, new_outputs, public_name, set_aside, user_path
from indzoo.loading import is_exported, refuse_exported, require_pytorch
from indzoo.memory import keep_freed_memory
from indzoo.weights.format import weights_path

type Options = dict[str, Any]  # those that `parse` adds to a command's signature


def demo(*, out: str = "demo") -> None:
    """Run every model on simulated images, offline.

    Args:
        out: The folder for the pictures, and for report.html, which shows them all.
    """
    require_pytorch("The demo")
    from indzoo.cli.demo import run_demo

    quieten_lightning()
    for path in run_demo(user_path(out)):
        print(path if path.suffix == ".png" else f"To see every job, open {path}")


def list_(*, cards: bool = False) -> None:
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


def predict(model: str, source: str, *, out: str, device: str | None = None, options: Options) -> None:
    """Write each result's pictures, results.csv, and report.html to see and correct them in a browser.

    A bad file is listed at the end, and the rest are done. `--roi none` drops the box that was saved with the weights.

    Args:
        model: A name from `indzoo list`, or a .safetensors, .ckpt or .onnx file.
        source: An image, a video, a folder, a glob in quotes, a stream's URL, or a camera's number from 0 to 9.
        out: The folder for the pictures, the table and the page.
        device: cpu or cuda:N. By default a GPU, if there is one that works.
    """
    from tqdm import tqdm

    from indzoo.io.sources import count_frames, list_inputs
    from indzoo.results.report import write_report

    folder = user_path(out)
    live = _live_source(source)
    files = list_inputs(source, outputs=folder) if live is None else []
    failures: list[InputError] = []
    predictor = _load_on_device(model, device)
    _drop_saved(predictor, options)
    results = predictor.stream(files if live is None else live, on_error=failures.append, **options)
    progress = tqdm(results, total=count_frames(files) or None, unit="image", disable=None)
    title = f"{user_path(model).name} on {public_name(source)}"
    earlier_handler = signal.signal(signal.SIGTERM, _stop)  # an exception lets the film be finished
    try:
        done = write_report(progress, folder, files, failures.append, title, failures)
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    print(f"Wrote {counted(done, 'result')} to {folder / 'results.csv'}. To see them, open {folder / 'report.html'}")
    if failures:
        heading = f"{len(failures)} of {len(files)} files failed:" if files else "The live source failed:"
        raise InputError("\n  ".join([heading, *map(str, failures)]))


def _live_source(source: str) -> str | int | None:
    """Returns a stream's URL or a camera's number, or None if `source` names files."""
    if len(source) == 1 and source.isdecimal() and not user_path(source).exists():
        return int(source)
    return source if is_url(source) else None


def _load_on_device(name: str, device: str | None) -> Any:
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
    model: NamedModel, *, data: PathLike | list[PathLike], out: str, forget: bool = False, options: Options
) -> None:
    """Train on your data and keep the best checkpoint.

    Run the same command again to resume. `indzoo fit MODEL --help` lists that model's options too.

    Args:
        data: The data folder, and after it any corrections files or further folders.
        out: The .safetensors file to write.
        forget: Go on although the data lacks images or classes that these weights learnt.
    """
    if user_path(out).resolve() == user_path(model.name).resolve():
        raise InputError(f"{out} is the model that training starts from. Give --out another name.")
    try:
        network, options = _build(model, options)
        trainer = indzoo.fit(network, data, out, forget, **options)
    except SystemExit as stop:  # Lightning answers SIGTERM with the exit status 0
        sys.exit(stop.code or "Training was stopped. Run the same command again to resume.")
    if trainer.is_global_zero:
        print(f"Saved {out}")


def test(model: NamedModel, *, data: PathLike | list[PathLike], out: str = ".", options: Options) -> None:
    """Score a model on the data's test folder, or else on the images that it was not trained on.

    Args:
        data: The data folder, and after it any corrections files or further folders.
        out: The folder for report.html, and for pictures such as a confusion matrix.
    """
    from indzoo.results.figure import save_figure

    if model.weights is None:
        raise InputError(
            f"{model.name} is a class, with no trained weights. Give a name from `indzoo list`, or a file."
        )
    network, options = _build(model, options)
    for name, value in indzoo.test(network, data, out, **options).items():
        print(f"{name:48}{value:.4f}")
    for name, figure in network.pictures.items():
        with new_outputs(user_path(out), name, [".png"]) as [path]:
            save_figure(figure, path)
        print(f"Saved {path}")
    print(f"To see the images, wrong ones first, open {user_path(out) / 'report.html'}")


def limit(model: str, *, pass_limit: float, out: str) -> None:
    """Store another pass limit in a line's weights, such as one that `test` printed.

    Args:
        model: The .safetensors file that `fit` wrote.
        pass_limit: Parts with a higher score do not pass.
        out: The .safetensors file to write. An earlier one is kept under another name.
    """
    refuse_exported(model)
    line = indzoo.load(model, pass_limit=pass_limit)
    line.pipeline()  # it refuses a bad limit before any file is moved
    set_aside(weights_path(out))
    line.save(out)
    print(f"Saved {out}")


def export(model: str, file: str, *, channels: int | None = None, int8: str | None = None, options: Options) -> None:
    """Write one ONNX file, which `predict` runs without PyTorch.

    The camera's options are saved in the file, in place of those of the weights.

    Args:
        model: A name from `indzoo list`, a .safetensors file or a Lightning .ckpt.
        file: The .onnx file to write.
        channels: What the file's own graph takes: 1 for grey, 3 for RGB.
        int8: A folder or video of usual images. Compute in 8 bits, if that changes no verdict or size on them.
    """
    from indzoo.camera import merge_options, split_options

    refuse_exported(model)
    network: Any = indzoo.load(model)
    _drop_saved(network, options)
    network.camera = merge_options(network.camera, options)
    split_options(network.camera)  # it refuses bad values before the slow export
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


def _build(model: NamedModel, options: Options) -> tuple[Any, Options]:
    """Returns the model that the command line names, and the options for its data and the Trainer."""
    quieten_lightning()
    keep_freed_memory(everything=True)
    network, others = model.build(options)
    _drop_saved(network, options)
    return network, others


def _drop_saved(model: Any, options: Options) -> None:
    """Obeys `--roi none` and the like. In Python, None means that the saved value holds."""
    for name, value in options.items():
        if value is None and name in model.camera:
            model.camera[name] = None
            if name == "rectangle":
                model.camera["rectangle_mm"] = None


def parse(name: str, words: Sequence[str]) -> dict[str, Any]:
    """Returns a command's arguments. Those of the camera, the model, its data and the Trainer are under "options"."""
    if name in ("fit", "test"):
        arguments = _parse_for_a_model(name, words)
    elif name in ("predict", "export"):
        from indzoo.camera import CameraOptions

        parser, keywords = CommandParser(COMMANDS[name], name, skip=["options"]), CameraOptions.__annotations__.keys()
        offered = keywords - {"bgr"} if name == "predict" else {"roi", "bit_depth"}  # `bgr` is for arrays alone
        parser.add(CameraOptions, skip=keywords - offered)
        arguments = parser.parse(words)
    else:
        return CommandParser(COMMANDS[name], name).parse(words)
    others = [key for key in arguments if key not in inspect.signature(COMMANDS[name]).parameters]
    options = {key: arguments.pop(key) for key in others}
    return arguments | {"options": options}


def _parse_for_a_model(name: str, words: Sequence[str]) -> dict[str, Any]:
    from indzoo.camera import SAVED_OPTIONS, CameraOptions

    parser = CommandParser(COMMANDS[name], name, skip=["model", "options"])
    afresh = ", or a class name such as FastToolSR to start afresh" if name == "fit" else ""
    parser.add_positional("model", f"A name from `indzoo list`, a .safetensors file or a Lightning .ckpt{afresh}.")
    model_name = first_argument(words)
    model = NamedModel(model_name) if model_name else None
    if model:
        model.add_options(parser)
    parser.add(CameraOptions, skip=CameraOptions.__annotations__.keys() - SAVED_OPTIONS)
    words, further_data = without_further_data(words, model_name)
    arguments = parser.parse(words)
    if further_data:
        arguments["data"] = [arguments["data"], *further_data]
    return arguments | {"model": model or NamedModel(arguments["model"])}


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
    COMMANDS[name](**parse(name, rest))


def main() -> None:
    """Runs the process's command line, and exits with a message in place of a traceback for a user's mistake."""
    keep_freed_memory()
    try:
        run(sys.argv[1:])
    except (ValueError, OSError) as error:  # optimisers and the Trainer raise ValueError for their arguments too
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        _stop()
    sys.exit(0)
