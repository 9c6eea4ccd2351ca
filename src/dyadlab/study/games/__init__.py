"""A game as a declaration: seats, moves and their actions, and payoffs."""
