"""The report's section on how play unfolds."""
