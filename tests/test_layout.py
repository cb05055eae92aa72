"""The package's shape: imports run one way, and the half that inspects needs no PyTorch."""

import ast
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import indzoo

PACKAGE = Path(indzoo.__file__).parent
# A module may import from its own part and from lower levels. So models and data never import each other.
LEVELS = [
    ["errors", "geometry", "memory"],
    ["io", "images", "camera"],
    ["lesson", "good_class"],
    ["defects", "exchange", "weights"],
    ["results", "networks"],
    ["simulate"],
    ["pipelines", "losses", "metrics"],
    ["export"],
    ["models", "data"],
    ["loading", "training"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LEVELS) for part in parts}
MAY_ALSO = {("io", "images"), ("io", "camera"), ("images", "io"), ("camera", "io"), ("camera", "images")}
MAY_ALSO |= {("training", "__init__")}  # for the DataModule of a name in the catalogue
WITH_PYTORCH = {"networks", "losses", "metrics", "simulate", "export", "models", "data", "training"}
HEAVY = ["torch", "torchvision", "lightning", "torchmetrics", "timm", "kornia", "albumentations", "scipy", "onnx"]
PARTS = sorted({path.stem for path in PACKAGE.iterdir()} - {"py", "__pycache__"})


def imported_parts(source):
    """By `import a.b`, `from a.b import c` or `from a import b`, anywhere in the source."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "relative imports would pass unseen"
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    ours = [[*module.split("."), ""][1] for module in modules if module.split(".")[0] == "indzoo"]
    return {part if part in PARTS else "__init__" for part in ours}


def files_of(part):
    return [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]


def test_every_form_of_import_is_seen():
    forms = {"import indzoo.cli": "cli", "from indzoo import fit": "__init__", "import indzoo as z": "__init__"}
    for source, part in (forms | {"from indzoo import data": "data", "from indzoo.io.files import x": "io"}).items():
        assert imported_parts(f"def f():\n    {source}") == {part}


@pytest.mark.parametrize("part", PARTS)
def test_imports_run_one_way(part):
    for path in files_of(part):
        for other in imported_parts(path.read_text("utf-8")) - {part}:
            assert LEVEL[other] < LEVEL[part] or (part, other) in MAY_ALSO, f"{path} imports {other}"
            assert other not in WITH_PYTORCH or part in WITH_PYTORCH | {"__init__", "loading", "cli"}


def test_the_inspecting_half_imports_without_pytorch_and_with_telemetry_off():
    files = [path for part in set(PARTS) - WITH_PYTORCH for path in files_of(part) if path.stem != "demo"]
    modules = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in files]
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


def test_the_line_computers_requirements_are_among_the_packages_own():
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
        assert set(names.split()) <= set(dir(__import__(f"indzoo.{module}", fromlist=["*"])))
