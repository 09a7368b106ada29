"""Transcripts of `orlandi` computations, and their audit by an outsider."""
