"""Which prompts would be in the prefix cache."""

import collections
import itertools
import operator


class PrefixCache:
    def __init__(self):
        self.prompts = collections.deque(maxlen=64)

    def match(self, key, ids, most):
        """How many of these ids it had. It has them all afterwards."""
        own = [each for owner, each in list(self.prompts) if owner == key]
        shared = [sum(itertools.takewhile(bool, map(operator.eq, ids, each))) for each in own]
        self.prompts.append((key, ids))
        return min(max(shared, default=0), most)
