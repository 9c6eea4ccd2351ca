# Python and the tools that build llama.cpp. docs/install.md has the pip command that follows.
name: dyadlab
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - cxx-compiler
  - cmake
  - ninja
