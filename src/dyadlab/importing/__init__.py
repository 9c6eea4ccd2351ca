"""Trajectories from files as people have them."""
