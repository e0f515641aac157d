"""Delivering answers to agents. All transports share one guard and one receipt model."""
