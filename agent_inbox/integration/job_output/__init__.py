"""Keeping the last lines of a job's output without changing what its standard streams are to it."""
