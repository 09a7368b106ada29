"""The suites of `triplemint bench`."""
