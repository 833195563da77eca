"""What the metric and the callback of `streamauc.integrations.keras` are made of."""
