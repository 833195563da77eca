"""Keep the digit classifier with the best macro AUC. Needs `pip install lightning`."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

from streamauc.integrations.torchmetrics import MulticlassAUROC


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(64, 10)
        self.auroc = MulticlassAUROC(num_classes=10, softmax=True)

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.auroc.update(self.layer(batch[0]), batch[1])
        self.log("val_auc", self.auroc, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


lightning.seed_everything(0)
images, digits = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(digits))
best = ModelCheckpoint(monitor="val_auc", mode="max")
trainer = lightning.Trainer(max_epochs=5, callbacks=[best], logger=False, devices=1)
trainer.fit(Classifier(), *(DataLoader(part, 64) for part in random_split(data, [0.6, 0.4])))
print(f"best val_auc {best.best_model_score:.4f}")
