"""The rules that a monitor checks, and their states."""
