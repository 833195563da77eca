"""The kind for two classes."""
