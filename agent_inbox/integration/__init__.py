"""The integration: the hooks and tools that agents call, and the installer behind `connect`."""
