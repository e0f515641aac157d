"""The board: a Textual view of the backend's snapshots."""
