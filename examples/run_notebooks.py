"""Runs the notebooks, and stores their outputs in them, with the pictures as small JPEG files.

python examples/run_notebooks.py [NOTEBOOK ...]
"""

import base64
import io
import json
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from lightning import seed_everything
from PIL import Image

from indzoo.cli.model_options import quieten_lightning

_LARGEST_PICTURE = (900, 420)


def display_data(value: object, shell: InteractiveShell) -> dict[str, object]:
    if not hasattr(value, "_repr_png_"):
        return {"text/plain": shell.display_formatter.format(value)[0]["text/plain"].splitlines(keepends=True)}
    picture, jpeg = Image.open(io.BytesIO(value._repr_png_())).convert("RGB"), io.BytesIO()
    picture.thumbnail(_LARGEST_PICTURE)
    picture.save(jpeg, "JPEG", quality=80)
    return {"image/jpeg": base64.b64encode(jpeg.getvalue()).decode(), "text/plain": [f"<{type(value).__name__}>"]}


def outputs_of(code: str, number: int, shell: InteractiveShell) -> list[dict[str, object]]:
    with redirect_stdout(io.StringIO()) as printed:
        done = shell.run_cell(code)
    done.raise_error()
    outputs: list[dict[str, object]] = []
    if text := printed.getvalue():
        outputs.append({"output_type": "stream", "name": "stdout", "text": text.splitlines(keepends=True)})
    if done.result is not None:
        data = display_data(done.result, shell)
        outputs.append({"output_type": "execute_result", "execution_count": number, "data": data, "metadata": {}})
    return outputs


def run(path: Path, shell: InteractiveShell) -> None:
    notebook = json.loads(path.read_text("utf-8"))
    seed_everything(0, verbose=False)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        code_cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
        for number, cell in enumerate(code_cells, 1):
            cell |= {"execution_count": number, "outputs": outputs_of("".join(cell["source"]), number, shell)}
    path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    quieten_lightning()
    shell = InteractiveShell.instance()
    shell.displayhook.write_output_prompt = shell.displayhook.write_format_data = lambda *_: None  # see `display_data`
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        run(Path(path).absolute(), shell)
