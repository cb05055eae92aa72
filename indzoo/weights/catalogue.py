"""The models that indzoo knows, and their shipped weights. Imports no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from indzoo.errors import InputError
from indzoo.weights.format import SUFFIX, read_header


@dataclass(frozen=True)
class Family:
    """One job and its DataModule. A paper's has the classes `model` and `Fast<model>`, and weights for both."""

    name: str
    job: str
    model: str
    model_module: str
    data: str
    data_module: str
    pipeline_module: str
    demo_fits: bool = False
    """No shipped weights know what the simulator draws, so the demo must learn that first."""
    all_labelled: bool = True
    """Every image that it learns from has a label."""
    from_paper: bool = True
    """If not, it is the one class `model`, which ships no weights: it learns each user's own rig."""
    more_weights: tuple[str, ...] = ()

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.model, f"Fast{self.model}") if self.from_paper else (self.model,)

    @property
    def weights(self) -> tuple[str, ...]:
        return (self.name, f"{self.name}-paper", *self.more_weights) if self.from_paper else ()


FAMILIES = (
    Family(
        "tool-sr",
        "sharpens tool-wear images",
        "ToolSR",
        "tool_sr",
        "ToolDataModule",
        "tool",
        "tool",
        all_labelled=False,
        more_weights=("tool-sr-x2", "tool-sr-x4"),
    ),
    Family(
        "sheet-defect-net",
        "names sheet-metal defects",
        "SheetDefectNet",
        "sheet_defect_net",
        "SheetDataModule",
        "sheet",
        "sheet",
        demo_fits=True,
    ),
    Family("pool-hed", "outlines and measures a weld pool", "PoolHED", "pool_hed", "PoolDataModule", "pool", "pool"),
    Family(
        "belt-cyclegan",
        "splits a tyre X-ray into cord layers",
        "BeltCycleGAN",
        "belt_cyclegan",
        "BeltDataModule",
        "belt",
        "belt",
        all_labelled=False,
    ),
    Family(
        "tool-wear",
        "measures flank wear",
        "ToolWear",
        "tool_wear",
        "WearDataModule",
        "wear",
        "wear",
        demo_fits=True,
        from_paper=False,
    ),
)

MODEL_CLASSES = {name: family for family in FAMILIES for name in family.classes}
CLASS_MODULES = {name: f"indzoo.models.{family.model_module}" for name, family in MODEL_CLASSES.items()} | {
    family.data: f"indzoo.data.{family.data_module}" for family in FAMILIES
}
STARTING_WEIGHTS = Path(__file__).with_name("start")  # networks that lines and wear rigs start from
SHIPPED = {name: Path(__file__).with_name(name + SUFFIX) for family in FAMILIES for name in family.weights}


def family_of(model_class: type) -> Family:
    """Returns the job whose package the class, or a class that it is built on, comes from."""
    packages = {f"indzoo.models.{family.model_module}": family for family in FAMILIES}
    homes = (base.__module__.rpartition(".")[0] for base in model_class.__mro__)
    family = next((packages[home] for home in homes if home in packages), None)
    if family is None:
        raise InputError(f"{model_class.__name__} is built on none of indzoo's jobs. Add a Family to the catalogue.")
    return family


def variant_of(model_class: type) -> str:
    """Returns the name of indzoo's class that this one is or is built on, and otherwise its own name."""
    names = (base.__name__ for base in model_class.__mro__)
    return next((name for name in names if name in MODEL_CLASSES), model_class.__name__)


def list_weights() -> dict[str, dict[str, Any]]:
    """Returns the card of each shipped weights file, by the name that `indzoo.load` takes."""
    cards = {}
    for name, path in SHIPPED.items():
        header = read_header(path)
        cards[name] = {
            "class": header["class"],
            "job": MODEL_CLASSES[header["class"]].job,
            "arguments": header["arguments"],
            "megabytes": round(path.stat().st_size / 1e6, 2),
            **header["card"],
        }
    return cards
