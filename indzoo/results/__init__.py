"""What `predict` returns: results that measure, plot and save."""
