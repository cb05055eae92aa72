"""A CSV of file names and labels, as a spreadsheet saves it."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from indzoo.data.splits import split_named
from indzoo.errors import InputError, raise_all
from indzoo.io.files import IMAGE_SUFFIXES, find_files

_HEADINGS = {
    "file": ("file", "filename", "path", "filepath", "image", "imagename", "imagepath"),
    "label": ("label", "class", "classname", "defect", "category"),
    "split": ("split", "set"),
    "group": ("group",),
}


class Row(NamedTuple):
    path: Path
    label: str
    split: str | None
    group: str | None


def read_label_table(table: Path) -> list[Row]:
    """Read the columns `file` and `label`, and optionally `split` and `group`. Paths start at the table's folder."""
    by_name: dict[str, list[Path]] = {}
    for path in find_files(table.parent):
        by_name.setdefault(path.name.casefold(), []).append(path)
    rows: dict[Path, Row] = {}
    problems = []
    for line, cells in read_cells(table, _HEADINGS, {"file", "label"}):
        name, label = cells.get("file", "").replace("\\", "/"), cells.get("label", "")
        found = [table.parent / name] if (table.parent / name).is_file() else by_name.get(name.casefold(), [])
        split = split_named(cells.get("split", ""))
        row = Row(found[0], label, split, cells.get("group") or None) if len(found) == 1 else None
        if row is None:
            problems.append(f"line {line}: {len(found) or 'no'} files named {name!r} below {table.parent}.")
        elif not label:
            problems.append(f"line {line}: {name} has no label.")
        elif split is None and "split" in cells:
            problems.append(f"line {line}: the split must be train, val or test, not {cells['split']!r}.")
        elif rows.setdefault(row.path, row) != row:
            problems.append(f"line {line}: {name} was listed before, with another label, split or group.")
    raise_all(f"{table} can't be used:", problems)
    if not rows:
        raise InputError(f"{table} lists no images.")
    return list(rows.values())


def read_cells(table: Path, known: Mapping[str, Sequence[str]], needed: set[str]) -> list[tuple[int, dict[str, str]]]:
    """Return each line's number and its cells by column. `known` has the headings that each column may have."""
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{table} is not UTF-8 text. In Excel, save it as "CSV UTF-8".') from None
    for delimiter in ",;\t":  # which of them Excel writes depends on the country
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [c.strip() for c in cells]) for cells in reader if "".join(cells).strip()]
        except csv.Error as error:
            raise InputError(f"{table}, line {reader.line_num}: {error}.") from None
        for place, (_, cells) in enumerate(lines):
            headings = ["".join(filter(str.isalnum, cell)).lower() for cell in cells]
            columns = {key: headings.index(n) for key, names in known.items() for n in names[::-1] if n in headings}
            if needed <= columns.keys():
                body = [line for line in lines[place + 1 :] if line[1] != cells]
            elif place == 0 and len(cells) == 2 and Path(cells[0]).suffix.lower() in IMAGE_SUFFIXES:
                columns, body = {"file": 0, "label": 1}, lines  # two columns need no heading
            else:
                continue
            for line, row in body:
                if any(row[len(cells) :]):
                    raise InputError(
                        f"{table}, line {line} has more cells than the heading. Quote names with {delimiter!r}."
                    )
            return [(line, {key: "".join(row[at : at + 1]) for key, at in columns.items()}) for line, row in body]
    raise InputError(
        f"{table} needs a heading row with the columns {' and '.join(f'`{key}`' for key in known if key in needed)}."
    )
