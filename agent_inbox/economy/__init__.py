"""Prices and usage totals, computed from history."""
