"""The report's section on strategy estimation."""
