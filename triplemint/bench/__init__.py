"""The benchmarks behind `triplemint bench`. `suites/` declares the tables, and the other modules measure them."""
