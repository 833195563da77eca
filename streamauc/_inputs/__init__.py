"""Checks what users pass in. It becomes checked rows or settings here, or it raises an error.

Start with `batch`, which reads the arguments of `update` with the help of the other modules.
`settings` holds the arguments of a constructor.
"""
