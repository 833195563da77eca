"""Train a tiny vision transformer on digits, and evaluate it without keeping its logits."""

import torch
from sklearn.datasets import load_digits
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification, set_seed

from streamauc.integrations.transformers import ComputeMetrics

set_seed(0)
digits = load_digits()
pixels = torch.tensor(digits.images[:, None] / 16).float()
data = [{"pixel_values": x, "labels": y} for x, y in zip(pixels, digits.target, strict=True)]
config = ViTConfig(
    image_size=8,
    patch_size=4,
    num_channels=1,
    num_labels=10,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
)

trainer = Trainer(
    ViTForImageClassification(config),
    TrainingArguments("digits", learning_rate=0.003, save_strategy="no", batch_eval_metrics=True),
    train_dataset=data[:1200],
    eval_dataset=data[1200:],
    compute_metrics=ComputeMetrics(softmax=True),
)
trainer.train()
print(f"eval_auc {trainer.evaluate()['eval_auc']:.4f}")
