"""Writing a model as an ONNX file, in float32 or in 8 bits."""
