"""The action handlers. `wiring` creates the controllers and maps each action id to its handler."""
