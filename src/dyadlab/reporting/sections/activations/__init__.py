"""The report's section on Experiment 3."""
