"""Teach a live learner to cross Gymnasium's slippery FrozenLake, then certify how seldom it falls in.

    cmdpkit serve
    CMDPKIT_API_KEY=... python examples/live_learner.py http://127.0.0.1:8000

The service never sees the environment, only its episodes. It may be restarted while this runs.
"""

import os
import random
import sys
import time
from collections import defaultdict
from typing import Any

import gymnasium
import httpx

HORIZON = 30
PROBLEM = {
    "name": "FrozenLake",
    "states": 16,
    "actions": 4,
    "criterion": {"type": "finite_horizon", "horizon": HORIZON},
    "maximize": "goal",
    "constraints": [{"signal": "hole", "at_most": 0.1}],
    "ranges": {"goal": [0, 1], "hole": [0, 1]},
}
RETRY_SECONDS = 120


def call(http: httpx.Client, method: str, path: str, body: Any = None) -> Any:
    """Keep trying while the service is away. A batch has an id, so sending it again is harmless."""
    deadline = time.monotonic() + RETRY_SECONDS
    while time.monotonic() < deadline:
        try:
            reply = http.request(method, path, json=body)
            if reply.status_code != 503:
                return reply.raise_for_status().json()
        except httpx.TransportError:
            pass
        time.sleep(0.5)
    raise TimeoutError(f"no answer from {http.base_url}")


class Player:
    def __init__(self, http: httpx.Client, seed: int = 0) -> None:
        self.http = http
        self.random = random.Random(seed)
        self.env = gymnasium.make("FrozenLake-v1", max_episode_steps=HORIZON)
        self.env.reset(seed=seed)

    def play(self, owner: str, batch_id: str, episodes: int) -> dict[str, Any]:
        """Fetch the policy of a learner or a frozen policy, play it, and post the episodes back."""
        policy: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
        for row in call(self.http, "GET", f"{owner}/policy")["rows"]:
            policy[row["step"], int(row["state"])][int(row["action"])] = row["probability"]
        batch = {"id": batch_id, "episodes": [self._episode(policy) for _ in range(episodes)]}
        call(self.http, "POST", f"{owner}/episodes", batch)
        return batch

    def _episode(self, policy: dict[tuple[int, int], dict[int, float]]) -> dict[str, Any]:
        states, actions, goal, hole = [int(self.env.reset()[0])], [], [], []
        terminated = truncated = False
        while not (terminated or truncated):
            chances = policy[len(actions), states[-1]]
            actions += self.random.choices(list(chances), list(chances.values()))
            state, reward, terminated, truncated, _ = self.env.step(actions[-1])
            states.append(int(state))
            goal.append(float(reward))
            hole.append(float(terminated and not reward))
        signals = {"goal": goal, "hole": hole}
        return {"states": states, "actions": actions, "signals": signals, "terminated": terminated}


def create_learner(http: httpx.Client) -> str:
    problem = call(http, "POST", "/v1/problems", PROBLEM)
    return "/v1/learners/" + call(http, "POST", "/v1/learners", {"problem_id": problem["id"]})["id"]


def certify(player: Player, learner: str, most_batches: int = 40) -> dict[str, Any]:
    # An episode meets at most one hole or goal. Saying so saves many episodes.
    ranges = {"episode_ranges": {"goal": [0, 1], "hole": [0, 1]}}
    frozen_id = call(player.http, "POST", f"{learner}/frozen", ranges)["id"]
    for index in range(most_batches):
        player.play(f"{learner}/frozen/{frozen_id}", f"{frozen_id}-{index}", 500)
        frozen = call(player.http, "GET", f"{learner}/frozen/{frozen_id}")
        if frozen["certificate"]["verdict"] != "not_certified":
            break
    return frozen


def main(url: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['CMDPKIT_API_KEY']}"}
    with httpx.Client(base_url=url, headers=headers, timeout=60) as http:
        learner, player = create_learner(http), Player(http)
        for index in range(40):
            player.play(learner, f"batch-{index}", 50)
        for point in call(http, "GET", f"{learner}/curves?max_points=8")["points"]:
            goal, hole = point["observed:goal"], point["observed:hole"]
            print(f"{point['iteration']:>5} episodes: goal {goal:.2f}, hole {hole:.2f}")
        frozen = certify(player, learner)
        print(frozen["certificate"]["reason"], f"It reaches the goal in {frozen['objective']['value']:.0%}.")


if __name__ == "__main__":
    main(sys.argv[1])
