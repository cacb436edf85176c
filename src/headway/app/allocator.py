"""Keeps a process that runs for months from holding memory that it has freed."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.
LARGE_BLOCK = 2**20


def tune() -> None:
    """Makes glibc return freed memory. It must be called before any thread starts."""
    if platform.libc_ver()[0] != "glibc":
        return
    set_option = ctypes.CDLL(None).mallopt
    # Threads would get heaps of their own, and each heap stays as large as it ever was.
    set_option(M_ARENA_MAX, 1)
    # Left alone, these rise with each large block that is freed, and later ones leave holes in the heap.
    set_option(M_MMAP_THRESHOLD, LARGE_BLOCK)
    set_option(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK)
