"""The interface of pycoral.utils."""
