"""The interface of pycoral.adapters."""
