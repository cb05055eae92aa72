"""Options as people type them, for a parser that jsonargparse builds from signatures and docstrings."""

import inspect
import json
import os
import re
from argparse import ArgumentError
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, TypeAliasType, get_args, get_origin, get_type_hints

import yaml
from jsonargparse import ArgumentParser, set_parsing_settings

from indzoo.errors import InputError, suggest
from indzoo.io.files import user_path

_COUNTS = {2: "two", 3: "three", 4: "four"}
_UNOFFERED_HELP = re.compile(r", --\w+\+|  --\w+\.help .*\n(?: {8}.*\n)*")  # `--sides+` and `--logger.help`


class CommandParser:
    """One command's options. It adds dashes in names, lists with commas, and switches that need no `true`.

    Options that the user leaves out are not in the result, so the callee's defaults hold.
    """

    def __init__(self, command: Callable[..., None], name: str, skip: Collection[str] = ()) -> None:
        set_parsing_settings(docstring_parse_attribute_docstrings=True)
        description = str(inspect.getdoc(command)).partition("Args:")[0]
        self.parser = ArgumentParser(
            prog=f"indzoo {name}", description=description, exit_on_error=False, print_config=None
        )
        self.parser.add_argument("--config", help="A YAML file of options, as `name: value`.")
        self.types: dict[str, list[Any]] = {"config": [str]}
        """The types that each option accepts."""
        self.add(command, skip)

    def add(self, callee: Any, skip: Collection[str] = ()) -> None:
        """Adds an option for each argument of a function or class, or each key of a TypedDict, that has none yet."""
        skipped: set[Any] = {*skip, *self.types}
        if inspect.isclass(callee):
            names = self.parser.add_class_arguments(callee, skip=skipped, instantiate=False)
            hints = get_type_hints(callee if issubclass(callee, dict) else callee.__init__)
        else:
            names = self.parser.add_function_arguments(callee, skip=skipped, as_positional=True, as_group=False)
            hints = get_type_hints(callee)
        self.types |= {name: _alternatives(hints.get(name, Any)) for name in names}

    def add_positional(self, name: str, description: str) -> None:
        self.parser.add_argument(name, help=description)

    def show_defaults(self, defaults: Mapping[str, Any]) -> None:
        """Makes --help show these in place of the signatures' own."""
        self.parser.set_defaults({name: value for name, value in defaults.items() if name in self.types})

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        """Returns the given arguments by name. The command line overrules a --config file."""
        if "--help" in words or "-h" in words:
            print(_with_dashes(_UNOFFERED_HELP.sub("", self.parser.format_help())))
            raise SystemExit(0)
        positional, options = self._split(words)
        if "config" in options:
            options = dict(self._read_config(options.pop("config"))) | options
        spelt = [f"--{name}={self._as_json_list(name, value)}" for name, value in options.items()]
        try:
            parsed = self.parser.parse_args([*spelt, "--", *positional] if positional else spelt, defaults=False)
            return dict(vars(self.parser.instantiate(parsed)))
        except ArgumentError as error:
            raise InputError(_with_dashes(re.sub(r'Parser key "(\w+)"', r"--\1", str(error)))) from None

    def _split(self, words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Returns the positional words, and each option's text by its Python name."""
        positional: list[str] = []
        options: dict[str, str] = {}
        rest = deque(words)
        while rest:
            word = rest.popleft()
            if word == "--":
                return [*positional, *rest], options
            if not word.startswith("--"):
                positional.append(word)
                continue
            flag, equals, value = word.partition("=")
            name = self._known_name(flag[2:])
            if equals:
                options[name] = value
            elif rest and not rest[0].startswith("--"):
                options[name] = rest.popleft()
            elif bool in self.types[name]:
                options[name] = "true"
            else:
                raise InputError(f"{flag}: expected one argument")
        return positional, options

    def _read_config(self, file: str) -> Iterator[tuple[str, str]]:
        """Yields a file's options as they would be typed."""
        try:
            config = yaml.safe_load(user_path(file).read_bytes()) or {}
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{file} is not YAML: {error}") from None
        if not isinstance(config, dict):
            raise InputError(f"{file} must hold one option a line, as `name: value`.")
        for name, value in config.items():
            yield self._known_name(str(name)), value if isinstance(value, str) else json.dumps(value, default=str)

    def _known_name(self, typed: str) -> str:
        name = typed.replace("-", "_")
        if name not in self.types:
            raise InputError(f"There is no option {_flag(name)}. {suggest(_flag(name), map(_flag, self.types))}")
        return name

    def _as_json_list(self, name: str, value: str) -> str:
        """Turns `a,b` into a list if the option's type takes one, and `none` into null unless it takes text."""
        kinds = [kind for kind in self.types[name] if kind is not NoneType]
        if value == "none" and NoneType in self.types[name] and set(kinds) <= {int, float}:
            return "null"
        lists = [kind for kind in kinds if get_origin(kind) in (tuple, list, Sequence)]
        takes_a_path = any(get_origin(kind) is os.PathLike for kind in kinds)  # a file's name may hold a comma
        if not lists or takes_a_path or value == "null" or value.startswith(("[", "{")):
            return value
        if lists == kinds and value == "none":
            return "null"
        if lists != kinds and "," not in value:
            return value
        items = [item.strip() for item in value.strip("()").split(",")]
        item_types = get_args(lists[0])
        if get_origin(lists[0]) is not tuple or ... in item_types:
            return json.dumps([item for item in items if item])
        if len(items) != len(item_types):
            count = _COUNTS.get(len(item_types), len(item_types))
            things = "whole numbers" if set(item_types) == {int} else "values"
            raise InputError(f"{_flag(name)} must be {count} {things} with commas between them, not {value}.")
        return json.dumps([item or None for item in items])


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _with_dashes(text: str) -> str:
    return re.sub(r"--(\w+)", lambda option: _flag(option[1]), text)


def _alternatives(hint: Any) -> list[Any]:
    """Returns the members of a union, or else the type alone."""
    if isinstance(hint, TypeAliasType):
        return _alternatives(hint.__value__)
    if isinstance(hint, UnionType):
        return [kind for member in get_args(hint) for kind in _alternatives(member)]
    return [hint]
