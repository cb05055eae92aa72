"""The command line."""

from indzoo.cli.commands import main, run

__all__ = ["main", "run"]
