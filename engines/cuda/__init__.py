"""The CUDA backend: kernels around TensorRT. Every kernel has a twin in `engines.cpu`."""
