"""PoolHED: edge detection of the molten pool with coarse-grained regularization in restricted solution space."""

from indzoo.models.pool_hed.fast import FastPoolHED
from indzoo.models.pool_hed.paper import PoolHED
from indzoo.models.pool_hed.task import OutliningTask

__all__ = ["FastPoolHED", "OutliningTask", "PoolHED"]
