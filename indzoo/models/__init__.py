"""One LightningModule a paper, and the base that they share."""
