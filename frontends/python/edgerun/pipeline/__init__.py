"""The interface of pycoral.pipeline."""
