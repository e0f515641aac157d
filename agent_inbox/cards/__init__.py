"""Building cards from sessions, feed runs and inbox.db, and placing them in bands."""
