"""ONNX models, with onnxruntime as their host."""
