"""Syntax highlighting and changed words. A subprocess computes them, and text is plain until it has."""
