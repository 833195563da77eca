"""Evaluate on every rank and merge: torchrun --nproc-per-node 2 examples/torch_ranks.py"""

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset, random_split

from streamauc import BinaryAccumulator
from streamauc.integrations.torch import UnpaddedSampler, all_reduce

dist.init_process_group("gloo")
torch.manual_seed(0)
images, digits = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(digits % 2).float())
train, test = random_split(data, [1078, 719])
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters(), 0.02)

for epoch in range(1, 6):
    for x, y in DataLoader(train, 32, sampler=DistributedSampler(train, seed=epoch)):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(model(x)[:, 0], y).backward()
        optimizer.step()

    acc = BinaryAccumulator()
    with torch.no_grad():
        for x, y in DataLoader(test, 32, sampler=UnpaddedSampler(test)):
            acc.update(y, model.module(x))
    merged = all_reduce(acc)
    if dist.get_rank() == 0:
        print(f"epoch {epoch}: {merged.n} rows, AUC {merged.auc():.4f}")

# No rank should shut down while another is still using the group.
dist.barrier()
dist.destroy_process_group()
