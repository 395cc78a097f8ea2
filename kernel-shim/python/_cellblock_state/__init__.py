"""Saves and loads a Python kernel's state. _cellblock/transfer.py imports this for one transfer.

Saved files name the functions here that begin with `make_` or `set_`, so each keeps its name, its
module and its arguments. The build adds cloudpickle's modules to this package.
"""
