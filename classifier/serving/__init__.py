"""Predicting with a trained model, in ONNX Runtime and without torch."""
