"""Training and testing with defaults that work."""

from indzoo.training.fitting import fit

__all__ = ["fit"]
