"""Layouts, real tensors, shared memory, and the record of what some code did."""
