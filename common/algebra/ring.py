"""Polynomials for the lattice generator: the ring R_q of Ring-LWE, and fast products over Z_p."""

from triplemint.common._algebra import MiddleProduct, RingElement, SmallPolynomial

__all__ = ["MiddleProduct", "RingElement", "SmallPolynomial"]
