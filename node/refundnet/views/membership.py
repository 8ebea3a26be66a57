"""The JSON shapes of changes of members and policy."""
