"""Cross Gymnasium's frozen lake within its time limit, and fall into a hole in at most 5% of episodes.

Needs `pip install gymnasium`.
"""

import gymnasium
import numpy as np

import cmdpkit

EPISODES = 300


def main() -> tuple[cmdpkit.Solution, float]:
    env = gymnasium.make("FrozenLake8x8-v1", max_episode_steps=100)
    spec = {
        "criterion": {"type": "finite_horizon", "horizon": 100},
        "maximize": "reward",
        "constraints": [{"signal": "hole", "at_most": 0.05}],
    }
    problem = cmdpkit.from_gymnasium(env, spec, {"hole": lambda step: step.terminated and not step.reward})
    solution = cmdpkit.solve(problem)
    print(solution)

    rng, crossings = np.random.default_rng(0), 0.0
    for episode in range(EPISODES):
        state, _ = env.reset(seed=episode)
        for step in range(100):
            action = solution.policy.act(state, step, rng=rng)
            state, reward, terminated, _, _ = env.step(int(action))
            crossings += reward
            if terminated:
                break
    print(f"\nPlayed in Gymnasium, it crossed in {crossings:.0f} of {EPISODES} episodes.")
    return solution, crossings / EPISODES


if __name__ == "__main__":
    main()
