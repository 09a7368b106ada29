"""A party's folder, identity, settings and policy."""
