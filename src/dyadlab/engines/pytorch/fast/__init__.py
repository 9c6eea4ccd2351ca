"""The fast path on an NVIDIA GPU: Triton kernels and CUDA graphs."""
