"""Collecting evidence about live sessions, and deriving their state from it."""
