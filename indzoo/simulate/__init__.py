"""Simulators that draw images with exact truth.

Most draw whole batches with tensor operations, on a `Canvas`. `welds`, `flaws` and `surfaces` draw one picture at a
time, with NumPy and OpenCV. The shipped weights learnt from what they draw, so a seed must keep giving the same image.
"""
