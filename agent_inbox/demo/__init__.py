"""The sample data behind `--demo`."""
