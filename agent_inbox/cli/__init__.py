"""The commands. Each imports only what it uses, so most imports are lazy."""
