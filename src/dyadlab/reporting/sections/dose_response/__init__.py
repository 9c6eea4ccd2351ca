"""The report's section on a numeric sweep."""
