"""What the entries of `streamauc.integrations.torchmetrics` are made of."""
