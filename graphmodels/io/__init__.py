"""File formats: model files, UAI files and table output."""
