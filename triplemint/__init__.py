"""Multiparty computation as a service."""
