"""Counts torch tensors on their accelerator. It is imported only once such a tensor has come.

The host owns every table. The device gets a copy of the buckets' ends, counts the rows that lie
between them, and sends back those counts and the few other rows.

| File | Job |
|---|---|
| `pipeline` | Leads staged batches through the steps. Start here |
| `steps` | Each question that the host asks of the device, and its answer |
| `checking` | Checks many batches at once, on the device |
| `counting` | Counts rows into the buckets of all tables at once |
| `kinds` | What differs between the kinds: their checks, their tables, and what else they keep |
| `copying` | Copies whole batches to the host, where the device cannot count them |
| `rows`, `sums` | Rows as tensors; sums that round as the host's do |
| `transfer` | Streams, and every copy between the host and the device |

Only a `transfer.Download` may wait for the device. So the host must know the shape of every
tensor, which rules out `item`, `nonzero`, indexing by a mask, and `if` on a tensor.
"""
