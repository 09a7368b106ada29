"""The dashboard: static files that run as they are, and the one document that they show."""
