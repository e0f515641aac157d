"""Delivery by guarded keystrokes in the agent's tmux pane."""
