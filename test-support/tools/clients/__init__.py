"""Programs from PyPI, unchanged, on edgerun and on LiteRT: the same answers, in no more time."""
