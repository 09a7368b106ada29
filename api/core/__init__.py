"""State that all parts of a node share: its store, its counters and what it knows of its peers."""
