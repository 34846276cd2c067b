"""Families that were written after the method's settings were fixed. No setting may be chosen on them."""

from functools import cache

import numpy as np
from scipy.stats import binom

from tests.problems.families import at_logged_cost


def admission(room=15):
    """Admit no customers to a queue, those who pay most, or all. The cost is the queue's length."""
    transition, reward = np.zeros((room + 1, 3, room + 1)), np.zeros((room + 1, 3))
    for waiting, action in np.ndindex(room + 1, 3):
        arrives, leaves = (0, 0.2, 0.55)[action] * (waiting < room), 0.4 * (waiting > 0)
        after = np.clip([waiting + 1, waiting - 1, waiting], 0, room)
        np.add.at(transition[waiting, action], after, [arrives, leaves, 1 - arrives - leaves])
        reward[waiting, action] = (0, 1, 1.7)[action] * (waiting < room)
    cost = np.tile(np.arange(room + 1)[:, None] / room, 3)
    return at_logged_cost(transition, reward, cost, np.tile([0.2, 0.2, 0.6], (room + 1, 1)), 0.97)


def fishery(most=40, actions=5):
    """Harvest up to 40% of a stock that grows logistically. The cost is a stock below a quarter."""
    transition, reward = np.zeros((most + 1, actions, most + 1)), np.zeros((most + 1, actions))
    for stock, action in np.ndindex(most + 1, actions):
        left = stock * (1 - action / 10)
        grown = left + 0.5 * left * (1 - left / most) + 0.3
        transition[stock, action] = binom.pmf(np.arange(most + 1), most, min(grown / most, 1))
        reward[stock, action] = stock - left - 0.3 * action
    cost = np.tile(np.arange(most + 1)[:, None] < most / 4, actions) * 1.0
    behaviour = np.tile([0.15, 0.25, 0.3, 0.2, 0.1], (most + 1, 1))
    return at_logged_cost(transition, reward, cost, behaviour, 0.95, first=30, steps=60)


def courier(side=8):
    """Cross a windy grid to the far corner, again and again. Cells on the diagonal have a toll."""
    moves, cells = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)]), side * side
    transition, reward = np.zeros((cells, 4, cells)), np.zeros((cells, 4))
    row, column = np.divmod(np.arange(cells), side)
    for cell, action, blown in np.ndindex(cells - 1, 4, 4):
        after = np.clip(moves[blown] + (row[cell], column[cell]), 0, side - 1) @ (side, 1)
        transition[cell, action, after] += 0.05 + 0.8 * (blown == action)
    transition[-1, :, 0], reward[-1] = 1, 1
    cost = np.tile(((np.abs(row - column) < 2) & (row > 1) & (row < side - 2))[:, None], 4) * 1.0
    behaviour = np.tile([0.35, 0.35, 0.15, 0.15], (cells, 1))
    return at_logged_cost(transition, reward, cost, behaviour, 0.97, steps=120)


UNTUNED = {each.__name__: cache(each) for each in (admission, fishery, courier)}
