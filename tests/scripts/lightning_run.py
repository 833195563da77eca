"""Fit on two processes, then resume from the best checkpoint: lightning_run.py FOLDER."""

import sys
from pathlib import Path

import lightning
import pytest
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection

from streamauc import BinaryAccumulator
from streamauc.integrations.torch import UnpaddedSampler
from streamauc.integrations.torchmetrics import BinaryAUROC, BinaryAveragePrecision

generator = torch.Generator().manual_seed(0)
y = torch.randint(0, 2, (301,), generator=generator)
scores = torch.randn(301, generator=generator) + y
whole = BinaryAccumulator().update(y, scores)


class Model(lightning.LightningModule):
    """It passes on the scores in the data, so that every epoch has a known answer."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.train_auc = BinaryAUROC(thresholds=200)
        self.val = MetricCollection(
            {"auc": BinaryAUROC(), "ap": BinaryAveragePrecision()}, prefix="val_"
        )
        self.val.persistent(True)
        self.epochs = []

    def training_step(self, batch, index):
        self.train_auc(*batch)
        self.log("train_auc", self.train_auc, on_step=True, on_epoch=True)
        return (self.weight * batch[0]).square().mean()

    def validation_step(self, batch, index):
        self.val.update(*batch)
        self.log_dict(self.val)

    def on_validation_epoch_end(self):
        if not self.trainer.sanity_checking:
            with self.val["auc"].sync_context():
                assert self.val["auc"].accumulator.to_bytes() == whole.to_bytes()
            self.epochs.append(self.current_epoch)

    def train_dataloader(self):
        return DataLoader(TensorDataset(scores[:300], y[:300]), 50)

    def val_dataloader(self):
        data = TensorDataset(scores, y)
        return DataLoader(data, 50, sampler=UnpaddedSampler(data))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(epochs, **options):
    """Train, check the logged metrics, and return the epochs that were validated."""
    best = ModelCheckpoint(sys.argv[1], "best", monitor="val_auc", mode="max")
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=epochs,
        callbacks=[best],
        logger=False,
        enable_progress_bar=False,
    )
    model = Model()
    trainer.fit(model, **options)
    logged = {name: float(value) for name, value in trainer.callback_metrics.items()}
    assert abs(float(best.best_model_score) - whole.auc()) < 1e-7
    assert abs(logged["val_ap"] - whole.average_precision()) < 1e-7
    assert abs(logged["train_auc"] - BinaryAccumulator().update(y[:300], scores[:300]).auc()) < 1e-7
    return model.epochs


def check_a_stock_checkpoint_counts_once():
    """Have both ranks load the first rows, and share the rest, which are logits too."""
    stock = torchmetrics.classification.BinaryAUROC()
    stock.persistent(True)
    stock.update(scores[:100], y[:100])
    metric = BinaryAUROC()
    with pytest.warns(RuntimeWarning, match="only the one that rank 0 loads is counted"):
        metric.load_state_dict(stock.state_dict())
    local = slice(100 + torch.distributed.get_rank(), None, 2)
    metric.update(scores[local], y[local])
    assert abs(metric.compute().item() - roc_auc_score(y, scores)) < 1e-7


if __name__ == "__main__":
    assert fit(2) == [0, 1]
    assert fit(3, ckpt_path=Path(sys.argv[1], "best.ckpt"), weights_only=True)[-2:] == [1, 2]
    check_a_stock_checkpoint_counts_once()
    print("passed")
