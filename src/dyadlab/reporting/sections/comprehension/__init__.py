"""The report's section on the comprehension check."""
