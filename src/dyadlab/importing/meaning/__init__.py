"""What the values mean: which action is which, and what looks misread."""
