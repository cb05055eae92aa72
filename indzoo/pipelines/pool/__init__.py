"""PoolHED's pipelines."""

from indzoo.pipelines.pool.pipeline import REFINE, DistancePoolPipeline, PoolPipeline, RidgePoolPipeline
from indzoo.pipelines.pool.thresholds import PoolThresholds

__all__ = ["REFINE", "DistancePoolPipeline", "PoolPipeline", "PoolThresholds", "RidgePoolPipeline"]
