"""The notebooks, scripts and README run as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from IPython.core.interactiveshell import InteractiveShell
from zoo import example

from indzoo.io.video_writer import video_writer

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("notebook", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_and_show_a_picture(notebook):
    shell, shown = InteractiveShell.instance(), set()
    for cell in json.loads(notebook.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            done = shell.run_cell("".join(cell["source"]))
            done.raise_error()
            shell.display_formatter.active_types = shell.display_formatter.format_types
            shown |= set(shell.display_formatter.format(done.result)[0])
    assert "image/png" in shown
    assert list(Path().glob("my-*.safetensors"))


def test_the_readmes_code(capsys):
    frame = cv2.cvtColor(example("pool-hed"), cv2.COLOR_GRAY2RGB)
    cv2.imwrite("frame.png", frame)
    with video_writer(Path("weld.mp4"), 25, frame.shape[:2]) as add_frame:
        add_frame(frame)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1], {})
    assert float(capsys.readouterr().out.split()[0]) > 0
    assert list(Path("out").iterdir())


def test_losses_train_someone_elses_network():
    losses = subprocess.check_output([sys.executable, ROOT / "examples/losses_in_your_network.py"]).split()
    assert float(losses[-1]) < 0.7 * float(losses[0])
