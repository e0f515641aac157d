"""The application without a user interface: snapshots, actions, queries and hooks."""
