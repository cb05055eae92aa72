"""Finding, reading and writing files and video. `images` and `camera` are built on this."""
