"""Notifying the user of events, at the keyboard or away from it."""
