"""Replication packages: writing one from a study, and rebuilding its tables from it."""
