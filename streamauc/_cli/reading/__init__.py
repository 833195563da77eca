"""Turns files of predictions into batches of clean rows.

`inputs` is the place to start. It takes each file through three steps:

1. `opening` makes it a `Source`, which DuckDB can query whatever the format.
2. `layout` works out which columns hold the labels, the scores and so on.
3. `file_rows` reads those columns in batches, and counts the rows that it leaves out.

Each format has a module: `text_tables`, `json_files`, `json_documents`, `feather_files`,
`numpy_files` and `workbooks`. `guesses` finds columns by their values. `refusals` and `odd_rows`
say why a row was refused.
"""
