"""Training and testing with defaults that work."""

from indzoo.training.fitting import fit
from indzoo.training.testing import test

__all__ = ["fit", "test"]
