"""A worker for Python models. It runs in the tenant's sandbox, on any Python from 3.9.

NumPy may only arrive once the gateway has connected, so `host` and what it imports use the standard library.
"""
