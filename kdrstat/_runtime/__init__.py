"""Threads, workers and the progress bar."""
