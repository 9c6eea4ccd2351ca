"""The section on beliefs."""
