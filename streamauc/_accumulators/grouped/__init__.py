"""The kind that holds another kind for each group.

`accumulator` has the public class, and `metrics` the means over groups. `state` keeps a whole state
for each group. Groups of two classes can number millions, so `binary_groups` stores those together.
"""
