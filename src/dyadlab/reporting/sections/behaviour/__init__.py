"""The report's section on the behavioural study."""
