"""Adapters to other frameworks. Each public module needs the extra that has its name."""
