"""PoolHED: edge detection of the molten pool with coarse-grained regularization in restricted solution space."""

from indzoo.models.pool_hed.fast import FastPoolHED
from indzoo.models.pool_hed.paper import PoolHED
from indzoo.models.pool_hed.task import PoolSegmentationTask

__all__ = ["FastPoolHED", "PoolHED", "PoolSegmentationTask"]
