"""The report's section on a tournament."""
