"""The field Z_p, the group ristretto255, Shamir sharing and Reed–Solomon decoding."""
