"""Two tasks under DDP, on simulated users: torchrun --nproc-per-node 2 recommender.py"""

import torch
import torch.distributed as dist

from streamauc import GroupedAccumulator, TimeWindow
from streamauc.integrations.torch import all_reduce

TASKS = ("click", "purchase")
USERS = 300
FEATURES = 16

dist.init_process_group("gloo")
torch.manual_seed(0)  # Every rank simulates the same users...
tastes = torch.randn(FEATURES, len(TASKS)) / 3
eagerness = torch.randn(USERS, 1) - torch.tensor([1.0, 3.0])
torch.manual_seed(1 + dist.get_rank())  # ...but draws different rows.


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.of_user = torch.nn.Embedding(USERS, len(TASKS))
        self.of_item = torch.nn.Linear(FEATURES, len(TASKS))

    def forward(self, users, items):
        return self.of_user(users) + self.of_item(items)


def log(title, by_task):
    """Print each task's GAUC, and the AUC and normalised entropy of all its rows together."""
    for task, users in by_task.items():
        rows = users.overall()
        entropy = rows.calibration(from_logits=True).normalized_entropy
        print(
            f"{title}, {task}: {rows.n} rows, AUC {rows.auc():.4f}, "
            f"GAUC {users.auc(average='weighted'):.4f}, normalised entropy {entropy:.4f}"
        )


model = torch.nn.parallel.DistributedDataParallel(Model())
optimizer = torch.optim.Adam(model.parameters(), 0.05)
# The step stands in for the time: the last 50 steps, in panes of 10.
recent = {task: TimeWindow(span=50, step=10, of=GroupedAccumulator()) for task in TASKS}

for epoch in range(3):
    whole = {task: GroupedAccumulator() for task in TASKS}
    for step in range(100 * epoch, 100 * epoch + 100):
        users = torch.randint(USERS, (256,))
        items = torch.randn(256, FEATURES)
        labels = torch.bernoulli((eagerness[users] + items @ tastes).sigmoid())
        logits = model(users, items)
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
        optimizer.step()
        for task, y, score in zip(TASKS, labels.T, logits.T, strict=True):
            whole[task].update(y, score, groups=users)
            recent[task].update(y, score, groups=users, timestamp=step)

    latest = {task: window.snapshot() for task, window in recent.items()}
    merged = all_reduce({f"epoch {epoch + 1}": whole, "last 50 steps": latest})  # one exchange
    if dist.get_rank() == 0:
        for title, by_task in merged.items():
            log(title, by_task)
dist.destroy_process_group()
