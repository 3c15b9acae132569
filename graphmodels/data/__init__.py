"""Users' tables and labels, to and from the kernels' integer codes."""
