"""From the operations of a program to a scheduled circuit over Z_p."""
