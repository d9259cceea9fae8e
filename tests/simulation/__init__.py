"""A seeded simulation of whole runs, in virtual time: python -m tests.simulation FIRST_SEED COUNT"""

from tests.simulation.promises import Broken, check
from tests.simulation.world import World

__all__ = ["Broken", "simulate"]


def simulate(seed):
    """Play one seed, and check the promises. Gives what happened."""
    world = World(seed)
    world.play()
    try:
        check(world)
    except Broken as broken:
        broken.add_note(f"To replay it: python -m tests.simulation {seed} 1\n{world.setup}")
        raise
    return world
