"""Getting a model's weights onto the disk as one GGUF, and knowing which they are."""
