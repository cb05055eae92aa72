"""The command line: it parses, calls the library and prints. Each command imports only what it uses."""

import inspect
import json
import logging
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import indzoo
from indzoo.errors import InputError, suggest
from indzoo.io.files import free_paths
from indzoo.weights.catalogue import MODEL_CLASSES, family_of

if TYPE_CHECKING:
    from indzoo.models.base import Model

app = typer.Typer(help=indzoo.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

ModelName = Annotated[str, Argument(help="A name from `indzoo list`, a .safetensors file or a Lightning .ckpt.")]
DataFolder = Annotated[Path, Option(help="The data folder.")]
TAKES_ANY_OPTION = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.command()
def demo(out: Annotated[Path, Option(help="The folder for the pictures.")] = Path("demo")) -> None:
    """Run every model on simulated images, offline."""
    from indzoo.demo import run_demo

    _quieten_lightning()
    for path in run_demo(out):
        print(path)


@app.command("list")
def list_(cards: Annotated[bool, Option(help="Print each card in full: data, terms and scores.")] = False) -> None:
    """List the shipped weights."""
    weights = indzoo.list_weights()
    if cards:
        print(json.dumps(weights, indent=2))
        return
    for name, card in weights.items():
        print(f"{name:24}{card['class']:20}{card['megabytes']:5.2f} MB  {card['job']}")


@app.command()
def predict(
    model: ModelName,
    source: Annotated[str, Argument(help="An image, a video, a folder, or a glob in quotes.")],
    out: Annotated[Path, Option(help="The folder for the pictures and results.csv.")],
    roi: Annotated[str | None, Option(metavar="X0,Y0,X1,Y1", help="Look only at this box.")] = None,
    bit_depth: Annotated[int | None, Option(help="How many bits of a 16-bit image the camera uses.")] = None,
    mm_per_pixel: Annotated[float | None, Option(help="Give sizes in millimetres.")] = None,
    direction: Annotated[float | None, Option(help="Direction of travel in degrees: 0 is right, 90 up.")] = None,
    threshold: Annotated[float | None, Option(help="The confidence that a finding needs.")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda:N. By default a GPU, if there is one.")] = None,
) -> None:
    """Write each result's pictures, and one results.csv. A bad file is listed at the end, and the rest are done."""
    from tqdm import tqdm

    from indzoo.io.sources import count_frames, list_inputs
    from indzoo.results.report import write_report

    files = list_inputs(source, outputs=out)
    failures: list[InputError] = []
    results = _on_device(indzoo.load(model), device).stream(
        files,
        on_error=failures.append,
        roi=tuple(map(_value, roi.split(","))) if roi else None,
        bit_depth=bit_depth,
        mm_per_pixel=mm_per_pixel,
        direction=direction,
        threshold=threshold,
    )
    done = write_report(tqdm(results, total=count_frames(files), unit="image", disable=None), out, files)
    print(f"Wrote {done} result{'s' * (done != 1)} to {out / 'results.csv'}")
    if failures:
        raise InputError("\n  ".join([f"{len(failures)} of {len(files)} files failed:", *map(str, failures)]))


@app.command(context_settings=TAKES_ANY_OPTION)
def fit(
    context: typer.Context,
    model: Annotated[str, Argument(help="Weights to fine-tune, or a class name such as FastToolSR to start afresh.")],
    data: DataFolder,
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
) -> None:
    """Train on your data and keep the best checkpoint. Run the same command again to resume.

    Any argument of the model, its DataModule or Lightning's Trainer is an option, such as
    --learning-rate 1e-4, --batch-size 8, --max-epochs 50 or --devices 2.
    """
    if out.resolve() == Path(model).resolve():
        raise InputError(f"{out} is the model that training starts from. Give --out another name.")
    network, datamodule, trainer_options = _build(model, data, context.args)
    try:
        trainer = indzoo.fit(network, datamodule, out, **trainer_options)
    except ValueError as error:  # optimisers and the Trainer check some of their arguments only now
        raise InputError(str(error)) from None
    except SystemExit as stop:  # Lightning answers SIGTERM with the exit status 0
        sys.exit(stop.code or "Training was stopped. Run the same command again to resume.")
    if trainer.is_global_zero:
        print(f"Saved {out}")


@app.command(context_settings=TAKES_ANY_OPTION)
def test(
    context: typer.Context,
    model: ModelName,
    data: DataFolder,
    out: Annotated[Path, Option(help="The folder for pictures, such as a confusion matrix.")] = Path(),
) -> None:
    """Score a model on the data's test folder, or else on the images that it was not trained on.

    Takes the same further options as fit.
    """
    from lightning import Trainer

    from indzoo.results.figure import save_figure

    if model in MODEL_CLASSES:
        raise InputError(f"{model} is a class, with no trained weights. Give a name from `indzoo list`, or a file.")
    network, datamodule, trainer_options = _build(model, data, context.args)
    defaults: dict[str, Any] = {"devices": 1, "logger": False}
    trainer = Trainer(**defaults | trainer_options)
    for name, value in trainer.test(network, datamodule=datamodule, verbose=False)[0].items():
        print(f"{name.removeprefix('test_'):48}{value:.4f}")
    for name, figure in network.pictures.items():
        [path] = free_paths(out, name, [".png"])
        save_figure(figure, path)
        print(f"Saved {path}")


@app.command()
def export(
    model: ModelName,
    file: Annotated[Path, Argument(help="The .onnx file to write.")],
    channels: Annotated[int | None, Option(help="1 for grey input, 3 for RGB.")] = None,
) -> None:
    """Write one self-contained ONNX file, for any batch and image size."""
    indzoo.load(model).export_onnx(file, channels)
    print(f"Saved {file}")


def _build(name: str, data: Path, words: list[str]) -> "tuple[Model[Any], Any, dict[str, Any]]":
    """The model, its DataModule and the Trainer's options, each given the options that it knows by name."""
    from lightning import Trainer, seed_everything
    from lightning.pytorch.utilities.exceptions import MisconfigurationException

    _quieten_lightning()
    options = _parse_options(words)
    model_class = getattr(indzoo, name) if name in MODEL_CLASSES else type(indzoo.load(name))
    data_class = getattr(indzoo, family_of(model_class).data)
    takers = [inspect.signature(taker).parameters for taker in (model_class, data_class, Trainer)]
    known = [key for taker in takers for key in taker]
    for key in options.keys() - known:
        raise InputError(f"There is no option {_flag(key)}. {suggest(_flag(key), map(_flag, known))}")
    for key, value in options.items():
        options[key] = _fitted(key, value, str(next(taker[key].annotation for taker in takers if key in taker)))
    for_model, for_data, for_trainer = ({k: v for k, v in options.items() if k in taker} for taker in takers)
    make: Callable[..., Any] = model_class if name in MODEL_CLASSES else lambda **given: indzoo.load(name, **given)
    try:
        seed_everything(options.get("seed", 0), verbose=False)
        Trainer(**for_trainer)  # only to hear its objections now
        return make(**for_model), data_class(data, **for_data), for_trainer
    except (ValueError, TypeError, MisconfigurationException) as error:
        raise InputError(str(error)) from None


def _fitted(key: str, value: Any, annotation: str) -> Any:
    """The value, if the argument's annotation allows its type."""
    if key == "max_time" and not isinstance(value, str):
        return {"seconds": value}
    allowed = {bool: "bool", int: "int|float", float: "float", str: "str|Literal|Path", list: "(?i)list|tuple|sequence"}
    if value is None or re.search(allowed.get(type(value), "."), annotation):
        return value
    if value is not True and "str" in annotation:
        return str(value)
    raise InputError(f"{_flag(key)} needs a value." if value is True else f"{_flag(key)} can't be {value!r}.")


def _parse_options(words: list[str]) -> dict[str, Any]:
    """`--a-b 1 --c=x --d` as {"a_b": 1, "c": "x", "d": True}."""
    options: dict[str, Any] = {}
    key = None
    for word in words:
        if word.startswith("--"):
            flag, equals, value = word[2:].partition("=")
            options[flag.replace("-", "_")] = _value(value) if equals else True
            key = None if equals else flag.replace("-", "_")
        elif key:
            options[key], key = _value(word), None
        else:
            raise InputError(f"Unexpected {word!r}. Options are written as --name value.")
    return options


def _value(word: str) -> Any:
    try:
        return json.loads(word.lower() if word in ("True", "False") else word)
    except json.JSONDecodeError:
        return float(word) if re.fullmatch(r"\.\d+", word) else word


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _on_device(model: "Model[Any]", device: str | None) -> "Model[Any]":
    import torch

    try:
        return model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {device} can't be used: {str(error).splitlines()[0]}") from None


def _quieten_lightning() -> None:
    """Its tips are for people who write a Trainer's arguments themselves."""
    from lightning.fabric.utilities.warnings import PossibleUserWarning

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", module="lightning")


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
