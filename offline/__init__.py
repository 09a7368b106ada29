"""Preprocessing: making stock, with a folder for each protocol. `registry` lists the preprocessors."""
