"""Formatting and rendering, for both the board and the commands. All input text is sanitized."""
