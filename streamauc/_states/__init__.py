"""Plain states: values that take rows, merge and encode, with no locks, warnings or checks."""
