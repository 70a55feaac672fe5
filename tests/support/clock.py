class Clock:
    """Time that moves only when a test sets `now`. It starts at noon UTC on 15 January 2027."""

    def __init__(self):
        self.now = 1_800_014_400.0

    def __call__(self):
        return self.now
