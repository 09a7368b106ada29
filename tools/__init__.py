"""Scripts that build the manual. They are not part of the installed package."""
