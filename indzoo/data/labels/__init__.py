"""One reader for every kind of annotation."""

from indzoo.data.labels.corrections import is_corrections
from indzoo.data.labels.pool import pool_regions
from indzoo.data.labels.reader import label_notes, read_labelled
from indzoo.data.labels.records import Labelled, Shape

__all__ = ["Labelled", "Shape", "is_corrections", "label_notes", "pool_regions", "read_labelled"]
