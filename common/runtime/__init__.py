"""What every long-running process needs: the event loop, background tasks, logs and metrics."""
