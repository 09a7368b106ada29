"""Administration of a party: backups, and the checks behind `doctor`."""
