"""Clients for cellblock. Only `cellblock.jupyter` needs Jupyter."""

__version__ = "0.1.0"
