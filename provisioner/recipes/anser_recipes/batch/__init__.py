"""Batch inference: runs an endpoint over a data file, and writes a result for each row, in order.

JSON Lines needs only the standard library, so pyarrow is imported where Parquet is met.
"""
