"""The PyTorch backend of the local engine. It alone can read and edit activations."""
