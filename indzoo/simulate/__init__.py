"""Simulators that draw images with exact truth, all on one toolkit: the Canvas."""
