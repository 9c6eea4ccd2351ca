"""The report's section on what messages say."""
