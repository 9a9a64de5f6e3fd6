"""The CPU backend: NumPy and OpenCV around OpenVINO."""
