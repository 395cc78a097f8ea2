"""Kills parts of a gateway under load, and checks what is left. See docs/development.md."""
