"""Stores whose transcripts are JSON Lines files."""
