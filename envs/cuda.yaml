# As cpu.yaml, with CUDA's compiler. The machine needs a driver for CUDA 13.
name: dyadlab
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - cxx-compiler
  - cmake
  - ninja
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - libcublas-dev
variables:
  # Not tied to the processor or the GPU of the machine that builds it.
  CMAKE_ARGS: -DGGML_CUDA=ON -DGGML_NATIVE=OFF
  # pip would reuse a cached CPU build, whatever the flags.
  PIP_NO_CACHE_DIR: "1"
