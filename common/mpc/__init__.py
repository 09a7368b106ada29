"""What every protocol runs on: channels between parties, rounds, broadcast and domain-separated hashing."""
