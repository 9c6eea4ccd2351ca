"""A folder for each stage's section of the report.

`findings.py` says in sentences what the stage's tables show and how they were made. `figures.py`
has a function for each figure, of the figure's name. It is imported only to draw, since seaborn is
slow to import.
"""
