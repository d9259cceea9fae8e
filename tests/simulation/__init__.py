"""A seeded simulation of whole runs, in virtual time. From the tests folder: python -m simulation FIRST_SEED COUNT"""

from simulation.promises import Broken, check
from simulation.world import World

__all__ = ["Broken", "simulate"]


def simulate(seed):
    """Play one seed, and check the eight promises. Gives what happened."""
    world = World(seed)
    world.play()
    try:
        check(world)
    except Broken as broken:
        broken.add_note(f"To replay it, from the tests folder: python -m simulation {seed} 1\n{world.setup}")
        raise
    return world
