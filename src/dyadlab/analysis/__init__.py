"""From tables of turns and scores to statistics. Nothing here needs a model."""
