"""One process's side of a monitor: the way from a call to its commit.

- `calls` checks a call's arguments, and turns them into events.
- `dispatch` buffers those, decides when to commit, and makes the callbacks and warnings.
- `client` has the buffer, and runs each transaction on the thread in `worker`.
- `status` has what the process remembers of the store between transactions.
- `forks_and_signals` keeps events safe through a fork, and through SIGTERM.
"""
