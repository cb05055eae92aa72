"""Plain nn.Modules, which know nothing of Lightning or files."""
