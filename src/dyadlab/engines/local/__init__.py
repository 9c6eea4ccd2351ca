"""The engine for a model in this process. It runs on the llama.cpp or the PyTorch backend."""
