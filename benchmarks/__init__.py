"""Benchmarks: asv tracks kantor alone, and compare.py runs it beside its peers."""
