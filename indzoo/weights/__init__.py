"""The catalogue, the file format and the shipped files."""
