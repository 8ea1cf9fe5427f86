"""Retraining the last layer of a classifier, as in `pycoral.learn`. It needs the extra `edgerun[learn]`."""
