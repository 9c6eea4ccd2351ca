"""The llama.cpp backend of the local engine."""
