"""Most probable states beyond one junction tree: under a size limit, and of mixtures."""
