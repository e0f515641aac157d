"""Transcript text, which is read on demand and never stored in history.db."""
