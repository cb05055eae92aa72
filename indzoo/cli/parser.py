"""Command-line options from the signatures and docstrings of functions and classes, through jsonargparse."""

import inspect
import typing
from argparse import SUPPRESS, ArgumentError
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import docstring_parser
from jsonargparse import ArgumentParser

from indzoo.errors import InputError, suggest

_LISTS = {
    "roi": "X0,Y0,X1,Y1",
    "belt": "X0,X1",
    "sidewall": "X0,X1",
    "rectangle": "X1,Y1,X2,Y2,X3,Y3,X4,Y4",
    "rectangle_mm": "FIRST,SECOND",
    "width_limits": "LOW,HIGH",
    "length_limits": "LOW,HIGH",
}
_ALSO_NUMBERS = ("max_time", "normal_class")  # seconds, and a class named 0, as a config file gives them


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _numbers(value: Any) -> tuple[Any, ...]:
    """`0,0,640,480` on the command line, or a list in a config file. The camera says what is wrong with it."""
    return tuple(map(_number, value.strip("[]() ").split(",")) if isinstance(value, str) else value)


def _number(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.strip() or None


class Options:
    """One command's options. Those that the user leaves out are not in the result, so the callee's defaults hold."""

    def __init__(self, command: Callable[..., None], name: str) -> None:
        described = docstring_parser.parse(inspect.getdoc(command) or "")
        self.parser = ArgumentParser(
            prog=f"indzoo {name}",
            description=" ".join(filter(None, [described.short_description, described.long_description])),
            exit_on_error=False,
            print_config=None,
        )
        self.parser.add_argument("--config", action="config", help="A YAML file of options, as `name: value`.")
        self.flags = ["--config", "--help"]
        self.add(command, "arguments")

    def add(
        self, taker: Any, title: str, skip: Collection[str] = (), defaults: Mapping[str, Any] | None = None
    ) -> None:
        """An option for each argument of a function or class. `defaults` are shown in place of its own."""
        group = self.parser.add_argument_group(title)
        types = typing.get_type_hints(taker.__init__ if inspect.isclass(taker) else taker)
        described = _descriptions(taker)
        for name, parameter in inspect.signature(taker).parameters.items():
            if (
                name in skip
                or flag(name) in self.flags
                or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            ):
                continue
            text = described.get(name, "").replace("%", "%%")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                group.add_argument(name, help=text)
                continue
            kind = types.get(name, Any)
            settings: dict[str, Any] = {"type": kind, "required": True}
            if parameter.default is not parameter.empty:
                settings = {"type": kind, "default": SUPPRESS}
                default = (defaults or {}).get(name, parameter.default)
                text += "" if default is None else f" Default: {default}."
            if name in _LISTS:
                settings |= {"type": list[Any] | str, "metavar": _LISTS[name]}
            elif name in _ALSO_NUMBERS:
                settings["type"] = kind | int
            elif bool in (kind, *typing.get_args(kind)):
                settings |= {"nargs": "?", "const": True}
            group.add_argument(flag(name), help=text, **settings)
            self.flags.append(flag(name))

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        words = [_with_dashes(word) for word in words]
        for given in (word.partition("=")[0] for word in words if word.startswith("--") and word != "--"):
            if given not in self.flags:
                raise InputError(f"There is no option {given}. {suggest(given, self.flags)}")
        try:
            parsed = vars(self.parser.instantiate(self.parser.parse_args(words)))
        except ArgumentError as error:
            raise InputError(self._with_flags(str(error))) from None
        for name in _LISTS.keys() & parsed.keys():
            parsed[name] = _numbers(parsed[name])
        return {name: value for name, value in parsed.items() if name != "config"}

    def _with_flags(self, message: str) -> str:
        for own in self.flags:
            message = message.replace(f'Parser key "{own[2:].replace("-", "_")}"', own)
        return message


def _with_dashes(word: str) -> str:
    """An option may be spelt as in Python, `--learning_rate`."""
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word


def _descriptions(taker: Any) -> dict[str, str]:
    """The first paragraph on each argument, from the docstrings of a class's parents too."""
    owners = [*reversed(taker.__mro__), taker.__init__] if inspect.isclass(taker) else [taker]
    described = {}
    for owner in owners:
        for argument in docstring_parser.parse(owner.__doc__ or "").params:
            described[argument.arg_name] = " ".join((argument.description or "").split("\n\n")[0].split())
    return described
