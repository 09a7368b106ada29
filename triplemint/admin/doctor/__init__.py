"""The checks behind `triplemint doctor`."""
