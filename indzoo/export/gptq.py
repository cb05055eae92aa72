"""Rounding a conv's weights so that their errors cancel on the images at hand (GPTQ; Frantar et al., ICLR 2023).

Neighbouring pixels and channels are much alike, so the weights that are still to be rounded can make up for most of
each error. That does what training with rounded weights would, in a second and without labels.
"""

from collections.abc import Iterable
from copy import deepcopy

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import numpy_helper

from indzoo.pipelines.exported import new_session

STEPS = 64  # from 0 to a filter's largest weight, as the quantiser has them with `reduce_range`

_PATCHES = 40_000  # that each conv's rounding rests on
_DAMPING = 0.01  # keeps it from leaning on correlations that other images may lack


def round_weights(model: onnx.ModelProto, convs: set[str], batches: list[np.ndarray]) -> None:
    """Rounds the named convs' weights in place. They stay floats, but lie on the quantiser's steps."""
    stored = {weights.name: weights for weights in model.graph.initializer}
    chosen = [(node.input[0], stored[node.input[1]]) for node in model.graph.node if node.name in convs]
    products = [np.zeros((np.prod(weights.dims[1:]),) * 2) for _, weights in chosen]
    rng = np.random.default_rng(0)
    for inputs in _layer_inputs(model, [name for name, _ in chosen], batches):
        for total, (name, weights) in zip(products, chosen, strict=True):
            patches = _sample_patches(inputs[name], weights.dims[2:], _PATCHES // len(batches) + 1, rng)
            total += patches.T @ patches
    for total, (_, weights) in zip(products, chosen, strict=True):
        filters = numpy_helper.to_array(weights).reshape(weights.dims[0], -1)
        weights.CopyFrom(numpy_helper.from_array(round_filters(filters, total).reshape(weights.dims), weights.name))


def round_filters(filters: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Returns the outputs x inputs `filters` rounded. `products` holds the sum of each input times each other one."""
    damped = products + (_DAMPING * products.diagonal().mean() + 1e-12) * np.eye(len(products))
    shares = np.linalg.cholesky(np.linalg.inv(damped)).T
    largest = np.abs(filters).max(1).clip(1e-30)
    step = largest / STEPS
    remaining = filters.astype(float)  # with the errors so far made up for
    result = np.empty_like(filters)
    for place in range(len(products)):
        nearest = np.rint(remaining[:, place] / step).clip(-STEPS, STEPS) * step
        sets_the_step = np.abs(filters[:, place]) == largest
        result[:, place] = np.where(sets_the_step, filters[:, place], nearest)
        error = (remaining[:, place] - result[:, place]) / shares[place, place]
        remaining[:, place:] -= np.outer(error, shares[place, place:])
    return result


def _layer_inputs(
    model: onnx.ModelProto, names: list[str], batches: list[np.ndarray]
) -> Iterable[dict[str, np.ndarray]]:
    """Yields the named inner values of the graph, for each batch."""
    names = sorted(set(names))
    probed = deepcopy(model)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = new_session(probed.SerializeToString())
    return (dict(zip(names, session.run(names, {"images": batch}), strict=True)) for batch in batches)


def _sample_patches(maps: np.ndarray, kernel: Iterable[int], count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns what the conv sees at `count` random places, a row each."""
    padded = np.pad(maps, [(0, 0), (0, 0), *((side // 2,) * 2 for side in kernel)])
    windows = sliding_window_view(padded, tuple(kernel), (2, 3))
    image, row, column = (rng.integers(windows.shape[axis], size=count) for axis in (0, 2, 3))
    return windows[image, :, row, column].reshape(count, -1)
