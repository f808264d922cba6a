"""Keeps the heaps of the service and its cameras' processes from growing with each plate."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
LARGE_BYTES = 1_000_000
SPARE_BYTES = 4_000_000  # kept for small arrays, which would be slow if each needed fresh pages


def return_large_blocks() -> None:
    """Have glibc give each large block back to the system as it is freed. Call this before any thread starts.

    Left alone, it keeps a heap for each thread, in which small blocks pin the room that frames and fits have left.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
        mallopt(M_TRIM_THRESHOLD, SPARE_BYTES)
