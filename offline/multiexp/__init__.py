"""Simultaneous exponentiations, as section 5 of the Orlandi paper compares them."""
