"""The report's section on Experiments 1 and 2."""
