"""The report's section on the registered plan."""
