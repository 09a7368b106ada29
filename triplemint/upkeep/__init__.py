"""Looking after a party: backups, and the checks behind `doctor`."""
