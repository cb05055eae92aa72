import ast
from pathlib import Path

import pytest

import indzoo

PACKAGE = Path(indzoo.__file__).parent
# A module may import only from its own part and from lower levels. Models and data never import each other.
LEVELS = {"__main__": 5, "cli": 4, "demo": 3, "training": 3, "models": 2, "data": 2, "results": 1, "metrics": 1}


@pytest.mark.parametrize("part", sorted({path.stem for path in PACKAGE.glob("[a-z]*")} - {"py"}))
def test_imports_run_one_way(part):
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            module = getattr(node, "module", None) or ""
            assert not (part == "networks" and module.startswith(("lightning", "indzoo.io.files", "indzoo.images")))
            if module.startswith("indzoo.") and (other := module.split(".")[1]) != part:
                assert LEVELS.get(other, 0) < max(1, LEVELS.get(part, 0)), f"{path} imports {module}"
