"""The section on a plane of games."""
