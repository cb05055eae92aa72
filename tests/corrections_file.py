"""A file of corrections, without a browser."""

from pathlib import Path

from indzoo.io.files import fingerprint
from indzoo.simulate.sheet import DEFECTS


def corrections(file, labels, day=1):
    """Writes corrections as the page saves them. A label is a class, or XML of shapes."""
    images = "".join(
        f'<image name="{Path(name).absolute()}" sha256="{fingerprint(Path(name))}">'
        + (label if "<" in label else f'<tag label="{label}"/>')
        + "</image>"
        for name, label in labels.items()
    )
    known = "".join(f"<label><name>{name}</name></label>" for name in ("good", *DEFECTS))
    meta = f"<source>indzoo report</source><dumped>2027-01-0{day}</dumped><task><labels>{known}</labels></task>"
    Path(file).write_text(f"<annotations><meta>{meta}</meta>{images}</annotations>")
