"""Programs, and the engine that runs them on stock."""
