"""From exported files to a sheet defect's label and a weld pool's width, with NumPy, OpenCV and ONNX Runtime alone.

indzoo export sheet-defect-net sheet.onnx
indzoo export pool-hed pool.onnx
python onnx_without_torch.py sheet.onnx sheet.png pool.onnx frame.png
"""

import json
import os
import sys

import cv2
import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or else ONNX Runtime reports to its maker

import onnxruntime


def run(model: str, image: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Returns the outputs for one 8-bit image, by name, and the file's metadata."""
    session = onnxruntime.InferenceSession(model)
    pixels = cv2.imread(image, cv2.IMREAD_GRAYSCALE)[None, None] / np.float32(255)
    outputs = zip(session.get_outputs(), session.run(None, {"images": pixels}), strict=True)
    return {output.name: values[0] for output, values in outputs}, session.get_modelmeta().custom_metadata_map


def label(model: str, image: str) -> str:
    outputs, metadata = run(model, image)
    if outputs["strangeness"] > 1:
        return "unfamiliar"
    return json.loads(metadata["classes"])[outputs["probabilities"].argmax()]


def pool_width(model: str, image: str) -> float | None:
    """Returns the pool's width in pixels, across its long axis."""
    outputs, _ = run(model, image)
    count, parts = cv2.connectedComponents((outputs["region_probability"][0] > 0.5).astype(np.uint8))
    if outputs["confidence"] < 0.6 or count < 2:
        return None
    points = np.argwhere(parts == 1 + np.bincount(parts.ravel())[1:].argmax())
    short_axis = np.linalg.eigh(np.cov(points.T)).eigenvectors[:, 0]
    return float(np.ptp(points @ short_axis))


if __name__ == "__main__":
    print(label(*sys.argv[1:3]))
    print(pool_width(*sys.argv[3:5]))
