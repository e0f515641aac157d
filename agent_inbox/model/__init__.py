"""The data types that all packages share. Times are seconds since the epoch; `None` means unknown."""
