"""The last 100 training steps, over all ranks: torchrun --nproc-per-node 2 recent_steps.py"""

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits

from streamauc import MulticlassAccumulator, TimeWindow
from streamauc.integrations.torch import all_reduce

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
images, digits = map(torch.tensor, load_digits(return_X_y=True))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.05)

# The step stands in for the time, so each step has a pane.
recent = TimeWindow(span=100, step=1, of=MulticlassAccumulator(10, softmax=True))

for step in range(1, 301):
    rows = torch.randint(len(digits), (32,))
    logits = model(images[rows].float() / 16)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(logits, digits[rows]).backward()
    optimizer.step()

    recent.update(digits[rows], logits, timestamp=step)
    if step % 50 == 0:
        merged = all_reduce(recent)
        if dist.get_rank() == 0:
            print(f"step {step}: {merged.n} rows, AUC {merged.auc():.4f}")
dist.destroy_process_group()
