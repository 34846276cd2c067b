"""Algorithms 1 and 2 of the paper in dense NumPy, with its names and its scale of [0, 1].

It differs from the print in one way, as the product does: a pair never tried gets the greatest Q.
"""

import numpy as np


class PaperLoop:
    """`r` is (1 + N, H, X, A). State X is the end of an episode, and pays `after_end` at each step."""

    def __init__(self, r, b, x1, *, rates, bonus, scale, cap, after_end=0.0):
        self.r, self.b, self.x1, self.rates, self.bonus, self.scale, self.cap = (
            r,
            b,
            x1,
            rates,
            bonus,
            scale,
            cap,
        )
        self.after_end = after_end
        _, self.H, self.X, self.A = r.shape
        self.k, self.lam = 0, np.zeros(len(b))
        self.pi = np.full(r.shape[1:], 1 / self.A)
        self.n = np.zeros(r.shape[1:])
        self.counts = np.zeros((self.H, self.X, self.A, self.X + 1))
        self.P, self.beta = np.zeros_like(self.counts), np.full(r.shape[1:], np.inf)

    def update(self):
        self.k += 1
        eta, eta_dual, tau = self.rates(self.k)
        taus = np.zeros(len(self.r))
        taus[0] = tau
        log_pi = np.log(self.pi)
        Q, V = self.evaluate(taus, log_pi)
        logit = (1 - eta * tau) * log_pi + eta * (Q[0] + np.tensordot(self.lam, Q[1:], 1))
        self.pi = np.exp(logit - logit.max(axis=-1, keepdims=True)).clip(min=1e-300)
        self.pi /= self.pi.sum(axis=-1, keepdims=True)
        step = eta_dual * (self.b - V[1:, self.x1] - tau * self.lam)
        self.lam = (self.lam + step).clip(0, self.cap * (1 + tau * np.log(self.A)))

    def evaluate(self, taus, log_pi):
        top = (1 + taus * np.log(self.A))[:, None, None]
        optimistic = self.r + (top * self.H)[..., None] * self.beta
        entropy = taus[:, None, None] * -(self.pi * log_pi).sum(axis=-1)
        Q, V = np.empty_like(self.r), np.zeros((len(self.r), self.X + 1))
        for h in reversed(range(self.H)):
            PV = (V @ self.P[h].reshape(-1, self.X + 1).T).reshape(-1, self.X, self.A)
            Q[:, h] = np.minimum(optimistic[:, h] + PV, top * (self.H - h))
            V[:, :-1] = (self.pi[h] * Q[:, h]).sum(axis=-1) + entropy[:, h]
            V[:, -1] += self.after_end + taus * np.log(self.A)
        return Q, V

    def observe(self, x, a, y):
        at = np.arange(len(x)), x, a
        self.n[at] += 1
        self.counts[(*at, y)] += 1
        self.P[at] = self.counts[at] / self.n[at][:, None]
        self.beta[at] = self.scale * self.bonus(self.P[at], self.n[at])


def uniform_pac_bonus(X, A, H, delta):
    def bonus(P, n):
        llnp = np.log(np.log(np.maximum(2 * n, np.e)))
        phi = np.minimum(1, np.sqrt(2 / n * (llnp + np.log(48 * X**2 * A * H / delta))))
        return 2 * np.sqrt(P).sum(axis=-1) * phi + X * 5 * phi**2

    return bonus


def naive_bonus(K, delta):
    return lambda P, n: np.log(K / delta) / n + np.sqrt(np.log(K / delta) / n)


def decaying_rates(alpha_eta, alpha_tau, regularize=True):
    return lambda k: ((k + 3) ** -alpha_eta, (k + 3) ** -alpha_eta, regularize * (k + 3) ** -alpha_tau)


def dense_model(problem):
    """P as (H, X, A, X + 1), and each signal's mean as (H, X, A), from a table with a step column."""
    table, H = problem.transitions, problem.spec.horizon
    shape = (H, len(table.states), len(table.actions))
    at = table.step, table.state, table.action
    P = np.zeros((*shape, shape[1] + 1))
    np.add.at(P, (*at, np.where(table.terminated, shape[1], table.next_state)), table.probability)
    means = {name: np.zeros(shape) for name in table.signals}
    for name, mean in means.items():
        np.add.at(mean, at, table.probability * table.signals[name])
    return P, means
