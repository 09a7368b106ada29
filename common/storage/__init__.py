"""SQLite stores with migrations, checksums and encryption at rest."""
