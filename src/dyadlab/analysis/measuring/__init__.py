"""From turns to a number for each dyad."""
