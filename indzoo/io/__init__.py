"""Finding, reading and writing files and video. Imports no PyTorch."""
