"""One module an experiment: a game and an engine make a Parquet table."""
