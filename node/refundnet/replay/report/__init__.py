"""A replay's findings on one HTML page, which runs no script and loads nothing."""
