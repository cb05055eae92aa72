"""PoolHED's pipelines."""

from indzoo.pipelines.pool.pipeline import REFINE, DistancePoolPipeline, PoolPipeline, RidgePoolPipeline

__all__ = ["REFINE", "DistancePoolPipeline", "PoolPipeline", "RidgePoolPipeline"]
