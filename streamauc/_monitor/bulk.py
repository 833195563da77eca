"""Joins a run of predictions, or of labels, with the very outcome of taking them one by one."""

from __future__ import annotations

import numpy as np

from streamauc._arrays import Array, Bools, Ints
from streamauc._monitor.id_log import BOTH, CLOSED, LABELLED, PREDICTED, Columns, lengthened
from streamauc._monitor.join import Filer, Join


def join_run(
    join: Join, event: int, keys: Array, values: Columns, times: Ints, nows: Ints, filer: Filer
) -> Bools:
    """Take events up to the first whose outcome depends on the others of the run.

    `nows` has the monitor's time at each. Return, for each that was taken, whether it is the first
    of its sort for its id.
    """
    log, counts, rules = join.log, join.counts, join.rules
    log.reserve(len(keys))
    slots, states, places = log.find_all(keys)
    again = _again(keys, places)
    count = len(keys)
    if not _only_evicts(join, states, again, times, nows):
        count = _independent(join, event, slots, states, again, times, nows)
    if count == 0:
        return np.zeros(0, bool)
    slots, states, again = slots[:count], states[:count], again[:count]
    times, nows = times[:count], nows[:count]
    first: Bools = ~again & (states & event == 0)
    closed, partners = first & (states >= CLOSED), first & (states == BOTH - event)
    arrivals = counts["predictions"] + counts["labels"] + 1 + np.arange(count)
    counts["predictions" if event == PREDICTED else "labels"] += count
    counts["duplicate"] += count - int(first.sum())
    counts["late"] += int(closed.sum())
    counts["waiting"] += int(first.sum() - closed.sum())
    log.change("state", slots[closed], states[closed] | event)

    # A prediction always takes a new slot, since its time and its turn are those of the pair.
    new = (first & ~closed if event == PREDICTED else first & (states == 0)).nonzero()[0]
    given = {**values, "id": keys, "time": times, "arrival": arrivals, "state": states | event}
    if event == PREDICTED:
        for name in join.of_label:
            given[name] = lengthened(log.columns[name][:0], count)
            given[name][partners] = log.columns[name][slots[partners]]
        log.withdraw(slots[partners], int(partners.sum()))
    else:
        labelled = partners
        if rules.relabel:
            given["label_time"] = times
            waiting = (states & (CLOSED | LABELLED) == LABELLED) & ~again
            labelled = partners | (waiting & (times >= log.columns["label_time"][slots]))
        log.change("state", slots[partners], BOTH)
        for name in join.of_label:
            log.change(name, slots[labelled], given[name][:count][labelled])
    slots[new] = log.append_all(places[new], {name: own[new] for name, own in given.items()})

    for now in nows[count - max(log.waiting - rules.limit, 0) :].tolist():
        join.evict(now)

    done = partners & (not join.maturing)
    done[new] |= times[new] < nows[new] - rules.timeout
    _finish(join, slots[done], done.nonzero()[0], nows, filer)
    return first


def _finish(join: Join, slots: Ints, turns: Ints, nows: Ints, filer: Filer) -> None:
    """Finish these, each at its event's turn, and just before that whatever has timed out."""
    log, timeout = join.log, join.rules.timeout
    due = log.due(oldest := int(nows[-1]) - timeout)
    if len(due):
        due = due[~np.isin(due, slots)]
        turns = np.append(nows.searchsorted(log.columns["time"][due] + timeout, "right"), turns)
        order = turns.argsort(kind="stable")
        slots, turns = np.append(due, slots)[order], turns[order]
    if len(slots):
        join.finish_all(slots, nows[turns], filer)
    log.none_before(oldest)
    log.forget(oldest, join.rules.limit)


def _again(keys: Array, places: Ints) -> Bools:
    """Which ids have come earlier in the run. Equal ones have the same place in the index."""
    order = places.argsort()
    alike = (places[order[1:]] == places[order[:-1]]).nonzero()[0]
    turns, again = np.union1d(order[alike], order[alike + 1]), np.zeros(len(keys), bool)
    firsts: dict[object, int] = {}
    again[turns] = turns != list(map(firsts.setdefault, keys[turns].tolist(), turns.tolist()))
    return again


def _only_evicts(join: Join, states: Array, again: Bools, times: Ints, nows: Ints) -> bool:
    """Whether new ids come in order to a full join, so that each pushes the oldest out."""
    log, oldest = join.log, int(nows[-1]) - join.rules.timeout
    if join.maturing or log.waiting + len(times) <= join.rules.limit or states.any() or again.any():
        return False
    return bool(times[0] >= oldest and (np.diff(times) >= 0).all() and not len(log.due(oldest)))


def _independent(
    join: Join, event: int, slots: Ints, states: Array, again: Bools, times: Ints, nows: Ints
) -> int:
    """How many events come before one whose id may expire, be evicted or be forgotten first."""
    log, (timeout, limit, _, relabel) = join.log, join.rules
    oldest, since = nows - timeout, log.columns["time"][slots]
    odd = (states > 0) & (states < CLOSED) & (since < oldest)
    odd |= (states == 0).cumsum() > limit - log.waiting
    if event == PREDICTED and join.maturing:
        odd |= (states == LABELLED) & (since > times + timeout)
    if (closed := states >= CLOSED).any() or again.any():
        closing = len(slots) + len(log.due(int(oldest[-1])))
        odd |= closed & np.isin(slots, log.to_forget(int(oldest[-1]), limit - closing))
        odd |= again & ((oldest > nows[0]) | (closing > limit or (relabel and event == LABELLED)))
    return int(odd.argmax()) if odd.any() else len(odd)
