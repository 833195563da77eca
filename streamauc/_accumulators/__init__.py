"""The public accumulators, with a folder or a module for each kind.

A kind has three parts. Its *batch* reads and checks the arguments of `update`. Its *state* is a
plain value that takes the checked rows, merges, and knows its saved form. Its *accumulator* is the
public class, which answers queries and gives warnings.

`base` has what all kinds share. Start with `binary`, since the other kinds build on it.
"""
