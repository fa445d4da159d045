"""Entropic solves on CUDA arrays. The caller's library owns all memory and the stream."""
