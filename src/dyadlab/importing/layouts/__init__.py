"""Each arrangement of rows and columns, turned into a row for each player and round."""
