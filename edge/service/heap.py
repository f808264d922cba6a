"""Keeps the service's heap from growing with each plate that it measures."""

import ctypes
import platform

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # from glibc's malloc.h
LARGE_BYTES = 500_000


def return_large_blocks() -> None:
    """Have glibc give each large block back to the system as it is freed. Call this before any thread starts.

    Left alone, it keeps a heap for each thread, and each of them stays as large as the longest plate that it fitted.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
