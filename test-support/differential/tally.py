"""Counts what became of the draws."""

from collections import Counter, defaultdict

from .worker import Drawn

MAX_CAUSE_CHARS = 160


class Tally:
    def __init__(self) -> None:
        self.draws: Counter[str] = Counter()
        self.refused: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.unsuitable: Counter[str] = Counter()

    def add(self, drawn: Drawn) -> None:
        self.draws[drawn.recipe] += bool(drawn.case) + drawn.refused.total() + drawn.unsuitable.total()
        self.refused[drawn.recipe] += drawn.refused
        self.unsuitable += drawn.unsuitable

    def show(self) -> None:
        for recipe, causes in sorted(self.refused.items()):
            for cause, _ in causes.most_common(1):
                share = f"{causes.total()} of {self.draws[recipe]} draws"
                print(f"LiteRT refused {share} of {recipe}: {cause[:MAX_CAUSE_CHARS]}")
        refused = sum(causes.total() for causes in self.refused.values())
        print(f"{self.draws.total()} draws of {len(self.draws)} recipes, {refused} refused by LiteRT")
        for cause, count in self.unsuitable.most_common():
            print(f"  {count} drawn again: {cause}")
