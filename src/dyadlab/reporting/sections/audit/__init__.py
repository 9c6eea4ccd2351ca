"""The report's section on the audit."""
