"""The stock that a node holds: storing, reserving, discarding and erasing it."""
