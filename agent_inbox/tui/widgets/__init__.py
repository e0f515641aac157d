"""The main screen's widgets, and the formatting of their content."""
