"""Finding the agents' transcript stores and indexing them incrementally into history.db."""
