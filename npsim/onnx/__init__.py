"""A model's encoder as an ONNX graph, for use outside Python."""
