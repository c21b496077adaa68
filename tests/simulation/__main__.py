"""Play seeded schedules, or replay one: python -m tests.simulation"""

import argparse
import sys
import time
from collections import Counter

from tests.simulation import stacks
from tests.simulation.schedule import Schedule, from_seed
from tests.simulation.story import play


def replay(built, text):
    story = play(built, Schedule.from_text(text))
    print(story.report(lines=None))
    return bool(story.problems)


def explore(built, seeds, nodes):
    started, endings, failed = time.monotonic(), Counter(), 0
    for seed in seeds:
        story = play(built, from_seed(seed, nodes=nodes))
        endings[f"{story.schedule.command} {story.endings[0].outcome if story.endings else 'endless'}"] += 1
        if story.problems:
            failed += 1
            print(f"seed {seed}:", story.report(lines=1), sep="\n", end="\n\n")
    print(", ".join(f"{count} {ending}" for ending, count in sorted(endings.items())))
    print(f"{len(seeds)} schedules in {time.monotonic() - started:.0f} s; {failed} failed")
    return failed > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--nodes", type=int, default=1, help="the machines of each worker")
    parser.add_argument("--replay", metavar="SCHEDULE")
    options = parser.parse_args()
    with stacks.opened() as built:
        if options.replay:
            return replay(built, options.replay)
        return explore(built, range(options.first, options.first + options.seeds), options.nodes)


if __name__ == "__main__":
    sys.exit(main())
