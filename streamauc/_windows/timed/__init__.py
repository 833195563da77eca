"""The window of the last so much event time.

`window` has the public class. `state` keeps a state for each pane of time, in a `paged_dict`, and
`history` turns those into columns of metrics.
"""
