"""What every process shares: the field, commitments, sharings, channels, identity, settings and errors."""
