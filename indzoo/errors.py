"""The one error that a user's file or argument can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or an argument can't be used. The message names it, the cause and the remedy."""


def counted(count: int, thing: str) -> str:
    """Returns "1 image" or "2 images"."""
    return f"1 {thing}" if count == 1 else f"{count} {thing}s"


def too_large(name: object) -> InputError:
    return InputError(f"{name} is too large for the free memory. Cut it into parts, or use a computer with more.")


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the known names closest to a mistyped one, or all of them."""
    known = list(known)
    close = get_close_matches(name.lower().replace("_", "-"), known) or get_close_matches(name, known)
    return f"Did you mean {' or '.join(close)}?" if close else f"Choose from: {', '.join(known)}."


def check_names(given: Iterable[str], known: Iterable[str]) -> None:
    """Refuses unknown keywords. Where they are passed on, Python's own message would name some other function."""
    known = list(known)
    for name in given:
        if name not in known:
            raise InputError(f"There is no argument {name!r}. {suggest(name, known)}")


def raise_all(heading: str, problems: list[str], most: int = 20) -> None:
    """Reports every problem of a data set at once, so that the user can mend them in one go."""
    if problems:
        rest = [f"and {len(problems) - most} more"] if len(problems) > most else []
        raise InputError("\n  ".join([heading, *problems[:most], *rest]))
