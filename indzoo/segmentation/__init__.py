"""What a line's segmenter learns from. The DataModule makes it of files, and the model of a plain DataLoader."""
