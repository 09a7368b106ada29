"""What the protocols share whose stock is field elements without commitments."""
