"""The saved format, which docs/format.md describes.

A state is saved as a `Tree`: nested dicts and lists, with arrays among them. `container` turns a
tree into bytes and back, and `files` writes those bytes safely. `saved_settings` and `saved_counts`
make the parts of a tree that several kinds share. `versions` upgrades the trees of older releases.

Every key of a tree is a part of the format. To rename one needs a new version: see `versions`.
"""
