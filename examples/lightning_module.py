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
        metrics = {
            "auc": AUROC(task="multiclass", num_classes=10),
            "ap": AveragePrecision(task="multiclass", num_classes=10),
            "ece": CalibrationError(task="multiclass", num_classes=10),
            "acc": Accuracy(task="multiclass", num_classes=10),
        }
        self.metrics = MetricCollection(metrics, prefix="val_")

    def training_step(self, batch, index):
        x, y = batch
        return torch.nn.functional.cross_entropy(self.layer(x), y)

    def validation_step(self, batch, index):
        x, y = batch
        self.metrics.update(self.layer(x).softmax(dim=1), y)
        self.log_dict(self.metrics, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


lightning.seed_everything(0)
images, digits = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(digits))
best = ModelCheckpoint(monitor="val_auc", mode="max")
trainer = lightning.Trainer(max_epochs=5, callbacks=[best], logger=False, devices=1)
model = Classifier()
train, validation = random_split(data, [0.6, 0.4])
trainer.fit(model, DataLoader(train, 64), DataLoader(validation, 64))
print(f"best val_auc {best.best_model_score:.4f}")
