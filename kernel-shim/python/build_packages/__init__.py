"""Builds a session's packages: see __main__.py."""
