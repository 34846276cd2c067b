"""The client's methods for live learners."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cmdpkit.client.calls import Calls, path_of
from cmdpkit.online.live_records import Episode, FrozenPolicy, LearnerInfo, Receipt, parse_episodes
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.http_records import Curves


class LearnerCalls(Calls):
    """`frozen_id` names one of a learner's frozen policies, in place of the learner itself."""

    def create_learner(self, problem_id: str, options: Mapping[str, Any] | None = None) -> LearnerInfo:
        body = {"problem_id": problem_id, "options": dict(options or {})}
        return self._post(LearnerInfo, "/v1/learners", body, repeatable=False)

    def learner(self, learner_id: str) -> LearnerInfo:
        return self._call(LearnerInfo, "GET", _path(learner_id))

    def learners(self) -> Iterator[LearnerInfo]:
        return self._list(LearnerInfo, "/v1/learners")

    def learner_policy(self, learner_id: str, frozen_id: str | None = None) -> AnyPolicy:
        """The policy to play next, which explores, or a frozen one."""
        return self._policy(f"{_path(learner_id, frozen_id)}/policy")

    def post_learner_episodes(
        self,
        learner_id: str,
        episodes: Sequence[Episode | Mapping[str, Any]],
        frozen_id: str | None = None,
        *,
        batch_id: str | None = None,
    ) -> Receipt:
        """To learn from, or to certify a frozen policy. A batch counts once, however often it is sent."""
        body = {"id": batch_id or uuid.uuid4().hex, "episodes": parse_episodes(Episode, episodes)}
        return self._post(Receipt, f"{_path(learner_id, frozen_id)}/episodes", body)

    def learner_curves(self, learner_id: str) -> list[dict[str, int | float]]:
        return self._call(Curves, "GET", f"{_path(learner_id)}/curves").points

    def freeze(
        self, learner_id: str, episode_ranges: Mapping[str, Sequence[float]] | None = None
    ) -> FrozenPolicy:
        body = {"episode_ranges": dict(episode_ranges or {})}
        return self._post(FrozenPolicy, f"{_path(learner_id)}/frozen", body, repeatable=False)

    def frozen(self, learner_id: str, frozen_id: str) -> FrozenPolicy:
        """It has the certificate so far."""
        return self._call(FrozenPolicy, "GET", _path(learner_id, frozen_id))

    def frozen_policies(self, learner_id: str) -> Iterator[FrozenPolicy]:
        return self._list(FrozenPolicy, f"{_path(learner_id)}/frozen")


def _path(learner_id: str, frozen_id: str | None = None) -> str:
    return path_of("learners", learner_id, *(() if frozen_id is None else ("frozen", frozen_id)))
