"""A module for each figure, with one function: `draw(report)`."""
