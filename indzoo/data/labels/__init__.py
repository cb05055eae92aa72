"""One reader for every kind of annotation."""

from indzoo.data.labels.records import Labelled, Shape

__all__ = ["Labelled", "Shape"]
