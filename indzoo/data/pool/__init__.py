"""PoolHED's data: weld frames, with the pool outlined."""

from indzoo.data.pool.datamodule import PoolDataModule

__all__ = ["PoolDataModule"]
