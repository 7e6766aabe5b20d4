"""Maximum likelihood for any family of one number, with fixed parameters, censoring and truncation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri
lazy from scipy.optimize import minimize

from densitas.errors import DensitasError
from densitas.families.base import LOCATION
from densitas.families.univariate import Univariate, weighted_quantiles
from densitas.models.parametric.estimate import Estimate, NoEstimate, even_shares
from densitas.models.parametric.forms import WHOLE_LINE, Form
from densitas.models.parametric.observations import Observations, Part
from densitas.numerics.arrays import Floats
from densitas.numerics.newton import Objective, Optimum, inverse_curvature_root, maximise

_ZEROS = "zero_probability"
_FAR_OFFSET = 100  # spreads from 0, beyond which a location is too coarse a float to take differences in


class _Surface:
    """The log-likelihood as a function of the `free` parameters of `law`, each mapped to the whole line."""

    def __init__(self, law: Univariate, free: list[str], data: Observations) -> None:
        self.law, self.free, self.data = law, free, data
        self.domains = [law.parameter_domains[name] for name in free]
        is_location = np.array([domain is LOCATION for domain in self.domains])
        centre, spread = _centre_and_spread(data) if is_location.any() else (0.0, 1.0)
        self.units = np.where(is_location, spread, 1.0)
        self._offset = centre if abs(centre) > _FAR_OFFSET * spread else 0.0
        self._offsets = is_location * self._offset
        self.start = (
            np.array([d.to_line(law.params[n]) for n, d in zip(free, self.domains, strict=True)]) - self._offsets
        )

    def values_at(self, point: Floats) -> dict[str, Any]:
        return self._values(point + self._offsets)

    def _values(self, point: Floats) -> dict[str, Any]:
        """Parameters from one point, or columns of them from a stack of points."""
        coordinates = point if point.ndim == 1 else point.T[:, :, None]
        return {n: d.from_line(x) for n, d, x in zip(self.free, self.domains, coordinates, strict=True)}

    def objective(self, parts: list[Part]) -> Objective:
        law = self.law.moved(-self._offset) if self._offset else self.law
        parts = parts + (self.data.entries if parts is self.data.parts else [x.sketch() for x in self.data.entries])
        if self._offset:
            parts = [part._replace(lower=part.lower - self._offset, upper=part.upper - self._offset) for part in parts]

        def mean_log_likelihood(points: Floats) -> Floats:
            members = law.varied(**self._values(points))
            return np.add.reduce([part.log_likelihood(members, len(points)) for part in parts]) / self.data.total

        return mean_log_likelihood

    def climb(self, is_smooth: bool) -> Optimum:
        """Most steps are taken on a sketch of the data, which leaves one or two for them all."""
        rough, whole = self.objective(self.data.sketch), self.objective(self.data.parts)
        if not is_smooth:
            return _by_simplex(whole, self._feasible(whole), self.units)
        found = maximise(rough, self._feasible(rough), self.units)
        if all(part.sketch() is part for part in self.data.parts + self.data.entries):
            return found
        if found.is_maximum:
            return maximise(whole, found.point, self.units, found.axes)
        # A limit that the sketch runs to is the data's too, unless they slope back from it.
        back = found.point + np.array([0, 0.25, 0.5, 0.75])[:, None] * (self.start - found.point)
        best = int(np.nan_to_num(whole(back), nan=-np.inf).argmax())
        return maximise(whole, back[best], self.units) if best else found

    def _feasible(self, objective: Objective) -> Floats:
        """The start, or the best point near it if fixed parameters or an outlier make the data all but impossible."""
        if objective(self.start[None])[0] > -1e3:
            return self.start
        moves = np.concatenate([sign * 2.0**k * np.diag(self.units) for k in range(-1, 7) for sign in (1, -1)])
        points = self.start + np.vstack([0 * self.start, moves])
        return points[np.nan_to_num(objective(points), nan=-np.inf, neginf=-np.inf).argmax()]


@dataclass(eq=False)
class LikelihoodEstimate(Estimate):
    """Errors come from the observed information, and intervals are symmetric on the scale of the log or logit."""

    form: Form
    data: Observations
    point: Univariate
    free: list[str]

    def __post_init__(self) -> None:
        self.law, self.size, self.rows = self.point, len(self.free), self.data.total
        self.log_likelihood = self.data.log_likelihood(self.point)

    @cached_property
    @np.errstate(all="ignore")
    def _irregular(self) -> dict[str, tuple[float, int]]:
        """The error and the side of the parameters that have no curvature, from the density at each."""
        sides = self.form.edges | {name: 0 for name in self.form.family.kinks if name in self.free}
        densities = {name: self.point.pdf(self.point.params[name]) for name in sides}
        return {
            name: (1 / np.float64(densities[name] * (self.rows if side else 2 * self.rows**0.5)), side)
            for name, side in sides.items()
        }

    @cached_property
    @np.errstate(all="ignore")
    def _regular(self) -> tuple[_Surface, Floats]:
        """The other parameters, and a root of their covariance on the line."""
        params, domains = self.point.params, self.point.parameter_domains
        names = [n for n in self.free if n not in self._irregular and np.isfinite(domains[n].to_line(params[n]))]
        surface = _Surface(self.point, names, self.data)
        if not names:
            return surface, np.empty((0, 0))
        root = inverse_curvature_root(surface.objective(self.data.parts), surface.start, surface.units)
        return surface, root / np.sqrt(self.rows)

    @np.errstate(all="ignore")
    def standard_errors(self) -> dict[str, Any]:
        surface, root = self._regular
        errors = {name: error for name, (error, _) in self._irregular.items()}
        for name, domain, at, reach in zip(
            surface.free, surface.domains, surface.start, np.linalg.norm(root, axis=1), strict=True
        ):
            slope = 1 if domain is LOCATION else (domain.from_line(at + 1e-5) - domain.from_line(at - 1e-5)) / 2e-5
            errors[name] = reach * slope
        return {name: float(errors.get(name, np.nan)) for name in self.free}

    @np.errstate(all="ignore")
    def limits(self, tail: float) -> dict[str, tuple[Any, Any]]:
        surface, root = self._regular
        reach = ndtri(tail) * np.linalg.norm(root, axis=1)
        low, high = surface.values_at(surface.start + reach), surface.values_at(surface.start - reach)
        limits = {name: (low[name], high[name]) for name in surface.free}
        for name, (_, side) in self._irregular.items():
            shares = [0, 1 - 2 * tail] if side else [tail, 1 - tail]  # an edge can only lie farther out
            limits[name] = tuple(np.sort(self._irregular_at(name, np.array(shares))))
        ends = {name: limits.get(name) or self._from_boundary(name, tail) for name in self.free}
        return {name: (float(low), float(high)) for name, (low, high) in ends.items()}

    def _from_boundary(self, name: str, tail: float) -> tuple[float, float]:
        """For a share estimated at 0 or 1: as far inside as the likelihood ratio allows, with the rest held."""
        value, least = self.point.params[name], self.log_likelihood - ndtri(tail) ** 2 / 2
        inside, outside = value, 1 - value
        for _ in range(40):
            middle = (inside + outside) / 2
            holds = self.data.log_likelihood(self.point.varied(**{name: middle})) >= least
            inside, outside = (middle, outside) if holds else (inside, middle)
        return min(value, inside), max(value, inside)

    def _irregular_at(self, name: str, shares: Floats) -> Floats:
        """Quantiles of a parameter's uncertainty: exponential for an edge, and normal for a kink."""
        (error, side), value = self._irregular[name], self.point.params[name]
        points = value + error * (-side * np.log1p(-shares) if side else ndtri(shares))
        return points if self.point.parameter_domains[name] is LOCATION else value * np.exp(points / value - 1)

    @np.errstate(all="ignore")
    def plausible(self) -> Univariate:
        (surface, root), shares = self._regular, even_shares(len(self.free))
        values = surface.values_at(surface.start + ndtri(shares[:, : len(root)]) @ root.T)
        for column, name in enumerate(self._irregular, len(root)):
            values[name] = self._irregular_at(name, shares[:, [column]])
        return self.point.varied(**values)


@np.errstate(all="ignore")
def maximum_likelihood(form: Form, data: Observations) -> LikelihoodEstimate:
    form.check_values(data)
    if not len(data):
        raise NoEstimate(f"Column {data.name!r} has no values (no rows, or all are missing). Add some.")
    is_solved = _is_solved(form, data)
    law = _first_guess(form, data, is_solved)
    free = [name for name in law.params if name not in form.fixed]
    held = _held(form, data, law)
    law, moving = law.varied(**held), [name for name in free if name not in held]
    if moving and not is_solved:
        surface = _Surface(law, moving, data)
        surface.start += [0.1 * form.edges.get(name, 0) for name in moving] * surface.units  # clear of the values
        kinks = form.family.kinks if data.parts[0].kind == "exact" else ()
        found = surface.climb(is_smooth=not {*form.edges, *kinks} & {*moving})
        if not found.is_maximum:
            return _at_limit(form, data, surface, found)
        law = law.varied(**surface.values_at(found.point))
    try:
        estimate = LikelihoodEstimate(form, data, law.checked(), free)
    except DensitasError as error:
        raise _no_maximum(form, data, "these values leave it none") from error
    if not np.isfinite(estimate.log_likelihood):
        raise _no_maximum(form, data, "no member that the options allow can hold every value")
    return estimate


def _is_solved(form: Form, data: Observations) -> bool:
    untouched = not set(form.fixed) & set(form.family.domains) and form.truncation == WHOLE_LINE and data.is_alike
    coupled = (form.zero_inflated and form.family.is_discrete) or (form.shifted and "location" not in form.fixed)
    return (
        form.family.is_solved and data.is_exact and untouched and not coupled and not (data.resolution and form.edges)
    )


def _typical(data: Observations) -> tuple[Floats, Floats]:
    """Sorted values that stand for the data, and their shares."""
    pieces = [Observations(part.lower, part.upper, part.weights) for part in data.sketch]
    x, weights = np.concatenate([p.values for p in pieces]), np.concatenate([p.weights for p in pieces])
    order = np.argsort(x, kind="stable")
    return x[order], weights[order] / data.total


def _centre_and_spread(data: Observations) -> tuple[float, float]:
    low, centre, high = weighted_quantiles(*_typical(data), 0.25, 0.5, 0.75)
    return centre, high - low or data.span[1] - data.span[0] or abs(centre) or 1.0


def _first_guess(form: Form, data: Observations, is_solved: bool) -> Univariate:
    family, location, zeros = form.family, 0.0, 0.0
    x, shares = (data.values, data.weights / data.total) if is_solved else _typical(data)
    if form.zero_inflated:
        is_zero = np.abs(x) <= data.resolution / 4
        zeros = shares[is_zero].sum()
        if is_zero.all():
            raise NoEstimate(
                f"Column {data.name!r} is constant at 0, so {form.name} has nothing to fit. Add other values."
            )
        x, shares = x[~is_zero], shares[~is_zero] / (1 - zeros)
    if x.min() == x.max():
        if len(family.domains.keys() - form.fixed.keys()) > 1:
            what = "has only 1 row (1 sample)" if len(data) == 1 else f"is constant at {x[0]:g}"
            raise NoEstimate(
                f"Column {data.name!r} {what}, so {form.name}'s likelihood has no maximum. Add other values."
            )
        if not is_solved:
            x, shares = x[0] + (abs(x[0]) or 1) * np.array([-0.1, 0.1]), np.array([0.5, 0.5])
    if form.shifted:
        clearance = 0 if family.takes_ends else (weighted_quantiles(x, shares, 0.5)[0] - x.min()) / 5
        location = form.fixed.get("location", x.min() - clearance)
        x = x - location
    if not is_solved and not family.takes_ends:  # the middle of a censored value or of a cell may lie outside
        inside, (low, high) = (x > family.values[0]) & (x < family.values[1]), family.values
        if not inside.all():
            room = min(x[inside].min(initial=high) - low, high - x[inside].max(initial=low), np.ptp(x)) / 4
            x = np.clip(x, low + room, high - room)
    return form.around(family.guess(x, shares), location, zeros if is_solved else min(max(0.8 * zeros, 0.01), 0.99))


def _held(form: Form, data: Observations, guess: Univariate) -> dict[str, float]:
    """The parameters whose estimates need no search: an edge lies at the outermost value, if that is known."""
    if not data.is_alike or not (form.edges or form.family.kinks):
        return {}
    kinds = {"exact"} if data.is_exact or data.resolution else {part.kind for part in data.parts}
    if "exact" not in kinds:
        return {}
    exact = data.values if kinds == {"exact"} else data.parts[0].lower
    ends = {-1: (exact.min(), {"above"}), 1: (exact.max(), {"below"})}
    held = {
        name: float(ends[side][0]) + side * data.resolution / 2
        for name, side in form.edges.items()
        if kinds - {"exact"} <= ends[side][1]
    }
    if kinds == {"exact"} and not data.is_exact and data.parts[0].kind == "exact":  # cells so fine that they are points
        held |= {name: guess.params[name] for name in form.family.kinks if name not in form.fixed}
    return held


def _by_simplex(objective: Objective, start: Floats, units: Floats) -> Optimum:
    def loss(move: Floats) -> float:
        return float(np.nan_to_num(-objective((start + move * units)[None])[0], nan=1e300, posinf=1e300))

    move = np.zeros(len(start))
    for size in (0.3, 0.01):  # a simplex can collapse onto a kink, so start it again where it ended
        options = {"initial_simplex": move + size * np.eye(len(move) + 1, len(move), -1), "xatol": 1e-9, "fatol": 1e-13}
        move = minimize(loss, move, method="Nelder-Mead", options=options | {"maxfev": 1500}).x
    return Optimum(start + move * units, np.diag(units), bool(np.abs(move).max() < 1e6 and loss(move) < 1e300))


def _at_limit(form: Form, data: Observations, surface: _Surface, found: Optimum) -> LikelihoodEstimate:
    """No extra zeros at all is a valid estimate. Any other limit is no member of the family."""
    moves = dict(zip(surface.free, (found.point - surface.start) / surface.units, strict=True))
    if moves.get(_ZEROS, 0) < -4:
        plain = maximum_likelihood(replace(form, fixed={**form.fixed, _ZEROS: 0.0}), data)
        return LikelihoodEstimate(form, data, plain.point, [*plain.free, _ZEROS])
    name = max(moves, key=lambda name: abs(moves[name]))
    raise _no_maximum(form, data, f"it keeps rising as {name} {'grows' if moves[name] > 0 else 'falls'}")


def _no_maximum(form: Form, data: Observations, reason: str) -> NoEstimate:
    advice = form.family.limit_advice
    if form.shifted and "location" not in form.fixed:
        advice = "Fix the location, or leave it out."
    elif np.isinf(data.upper).all() or np.isinf(data.lower).all():
        advice = "Every value is censored on the same side: add some that were observed."
    return NoEstimate(f"The likelihood of {form.name} has no maximum for column {data.name!r}: {reason}. {advice}")
