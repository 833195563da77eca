"""`--label-file`, which gives a monitor each label of some files once, and at the right moment.

A label joins its prediction only within the label timeout, and a monitor forgets predictions after
that. So beside a long backlog of events, the files can be logged neither before the events nor
after them. Instead their labels are kept pending. Each is logged when its prediction is, or when
the events reach the label's time. The rest of a file is logged once the events have caught up.

A file takes this path:

1. `paths` finds it, and waits until it has been written.
2. `loader` copies it, and works out which of its rows the monitor has already had.
3. `rows` reads its ids, labels and times.
4. `pending` keeps those on disk.
5. `schedule` logs them when they are due. It is the part that `watch` calls.
"""
