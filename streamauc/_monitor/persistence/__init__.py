"""How a monitor outlives its process.

- `opening` starts, resumes or copies a store.
- `saving` turns a store into a saved state, and back.
- `upgrade` fills a store from a monitor of format 1 or 2.
"""
