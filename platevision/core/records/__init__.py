"""What the service knows of each piece. A record never changes: a new one replaces it, once that is on disk.

Times whose names end in _s are on the service's steady clock. Those that end in _at are seconds since 1970.
"""
