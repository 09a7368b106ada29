"""The Celery app and its one task."""
