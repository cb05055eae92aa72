"""The package's shape: imports run one way, and the half that inspects needs no PyTorch."""

import ast
import importlib
import os
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import indzoo

PACKAGE = Path(indzoo.__file__).parent
# A module may import from its own part and from lower levels. So models and data never import each other.
LEVELS = [
    ["errors", "geometry", "memory"],
    ["io"],
    ["images"],
    ["camera"],
    ["good_class"],
    ["defects", "exchange", "weights"],
    ["results", "networks"],
    ["simulate"],
    ["pipelines", "losses", "metrics", "augment"],
    ["export", "segmentation"],
    ["models", "data"],
    ["loading", "training"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LEVELS) for part in parts}
WITH_PYTORCH = {
    "networks",
    "losses",
    "metrics",
    "simulate",
    "augment",
    "segmentation",
    "export",
    "models",
    "data",
    "training",
}
HEAVY = ["torch", "torchvision", "lightning", "torchmetrics", "timm", "kornia", "albumentations", "scipy", "onnx"]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def part_of(module):
    return "__init__" if module == "indzoo" else module.split(".")[1]


def imported_modules(source):
    """Returns our modules that the source imports anywhere: at its top, in a function, or for type checking."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "relative imports would pass unseen"
            submodules = [f"{node.module}.{alias.name}" for alias in node.names]
            names += [name if name in MODULES else node.module for name in submodules]
    return {name for name in names if name in MODULES}


IMPORTS = {module: imported_modules(path.read_text("utf-8")) for module, path in MODULES.items()}


@pytest.mark.parametrize(
    ("statement", "module"),
    [
        ("import indzoo.cli", "indzoo.cli"),
        ("from indzoo import fit", "indzoo"),
        ("import indzoo as z", "indzoo"),
        ("from indzoo import data", "indzoo.data"),
        ("from indzoo.io.files import x", "indzoo.io.files"),
    ],
)
def test_every_form_of_import_is_seen(statement, module):
    assert imported_modules(f"def f():\n    {statement}") == {module}


@pytest.mark.parametrize("part", sorted(set(map(part_of, MODULES))))
def test_imports_run_one_way(part):
    for module in [module for module in MODULES if part_of(module) == part]:
        for other in set(map(part_of, IMPORTS[module])) - {part}:
            assert LEVEL[other] < LEVEL[part], f"{module} imports {other}"
            if other in WITH_PYTORCH:
                assert part in WITH_PYTORCH | {"__init__", "loading", "cli"}, f"{module} imports {other}"


def test_no_modules_import_each_other_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)  # a CycleError names the circle


def test_the_inspecting_half_imports_without_pytorch_and_with_telemetry_off():
    modules = [module for module in MODULES if part_of(module) not in WITH_PYTORCH and module != "indzoo.cli.demo"]
    script = f"""
import importlib, os, sys
sys.modules.update(dict.fromkeys({HEAVY}))
seen = []
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
import indzoo
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and not seen
for name in {modules}:
    importlib.import_module(name)
assert seen == ["1"], seen"""
    others = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", script], env=others, check=True)


def test_the_line_computers_requirements_are_among_the_packages():
    root = Path(__file__).parents[1]
    declared = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    assert set((root / "requirements-line.txt").read_text("utf-8").splitlines()[1:]) < set(declared)


def test_the_import_paths_of_the_first_release_still_work():
    homes = {
        "models.loading": "load",
        "training": "fit",
        "weights.catalogue": "list_weights",
        "images": "read_image",
        "models.base": "Model",
        "camera": "CameraOptions",
        "models.tool_sr": "ToolSR FastToolSR",
        "models.sheet_defect_net": "SheetDefectNet FastSheetDefectNet",
        "models.pool_hed": "PoolHED FastPoolHED",
        "models.belt_cyclegan": "BeltCycleGAN FastBeltCycleGAN",
        "data.base": "DataModule",
        "data.tool": "ToolDataModule",
        "data.sheet": "SheetDataModule",
        "data.pool": "PoolDataModule",
        "data.belt": "BeltDataModule",
        "results.base": "Result",
        "results.sharpened": "Sharpened",
        "results.classified": "Classified Region",
        "results.pool": "Pool",
        "results.separated": "Separated",
        "defects": "Defect",
    }
    for module, names in homes.items():
        assert set(names.split()) <= set(dir(importlib.import_module(f"indzoo.{module}")))
