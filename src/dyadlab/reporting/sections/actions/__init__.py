"""The section on what is chosen in games beyond 2×2."""
