"""Simulators that draw images with exact truth, each from a NumPy random generator."""
