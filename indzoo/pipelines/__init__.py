"""From frames to results, for a LightningModule or an exported file alike. Imports no PyTorch."""
