"""Events, and the rules that apply to them. Nothing here touches the store.

- `records` has the form in which events are kept.
- `ids` and `codec` turn a caller's ids, scores and labels into that form.
- `clock` decides what time it is, from the events' times.
- `join` decides which predictions and labels make a row.
- `lags` remembers how long labels take to come.
- `outcomes` counts what has become of each event, and says what is being lost.
"""
