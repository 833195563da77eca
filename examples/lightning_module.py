"""Keep the digit classifier with the best macro AUC. Needs `pip install lightning`."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split
from torchmetrics import MetricCollection

from streamauc.integrations.torchmetrics import AUROC, Accuracy, AveragePrecision, CalibrationError


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(64, 10)
        kinds = {"auc": AUROC, "ap": AveragePrecision, "ece": CalibrationError, "acc": Accuracy}
        metrics = {name: kind(task="multiclass", num_classes=10) for name, kind in kinds.items()}
        self.metrics = MetricCollection(metrics, prefix="val_")

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.metrics.update(self.layer(batch[0]).softmax(dim=1), batch[1])
        self.log_dict(self.metrics, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


lightning.seed_everything(0)
images, digits = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(digits))
best = ModelCheckpoint(monitor="val_auc", mode="max")
trainer = lightning.Trainer(max_epochs=5, callbacks=[best], logger=False, devices=1)
trainer.fit(Classifier(), *(DataLoader(part, 64) for part in random_split(data, [0.6, 0.4])))
print(f"best val_auc {best.best_model_score:.4f}")
