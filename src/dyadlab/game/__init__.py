"""The game itself: prompts, parsing and the round loop. No model and no files."""
