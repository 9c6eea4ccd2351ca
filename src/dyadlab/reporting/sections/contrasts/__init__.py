"""The report's section on the declared contrasts."""
