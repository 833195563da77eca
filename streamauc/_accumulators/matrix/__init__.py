"""The kind for hard labels: a confusion matrix."""
