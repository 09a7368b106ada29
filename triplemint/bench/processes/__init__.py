"""Programs that a benchmark starts in place of an ordinary party."""
