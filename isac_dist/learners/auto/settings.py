"""The default learner's constants. Those without a source were chosen on problems meant for tuning."""

from dataclasses import dataclass

LARGEST = 1e100
"""Rewards are cut off here, so that a policy which blows the simulator up leaves their squares finite."""


@dataclass(frozen=True)
class Settings:
    """`benchmarks/ablation.py` switches each mechanism off by one of these."""

    # What an update may cost. These bound its time and memory, however long a run grows.
    growth: float = 0.25
    """A batch's steps, as a share of the window's. The number of updates is then logarithmic."""
    exact_growth: float = 0.04
    """The same under an exact critic, whose updates are cheap and whose proposals need no trial."""
    wide_lag: int = 3
    """With more than four actors. Each then has up to four episodes to get on with while one is slow."""
    window_steps: int = 2_000_000
    window_episodes: int = 10_000
    transitions: int = 30_000
    """The smooth critic's sample of the window."""
    subsample: int = 3000
    """Of those, for choosing centres, anchors and ridges."""
    inputs: int = 40
    """Of an observation's columns, those that the smooth critic looks at."""
    action_width: int = 256
    listed_actions: int = 1024
    """Beyond this many, actions are searched."""
    candidates: int = 12_000
    """Anchors × actions, as far as `anchors` allows."""
    anchors: tuple[int, int] = (64, 500)
    centres: int = 250
    value_centres: int = 200
    horizon: int = 1024
    """The most steps that a critic looks ahead."""
    sweeps: int = 8
    """Of policy iteration, in one update."""
    iterations: int = 40
    """Of L-BFGS, in fitting a policy on the most anchors. On fewer they are cheaper, and it takes more."""

    # The critics.
    counting: bool = True
    """Whether counts may replace the smooth critic."""
    certainty: bool = True
    """Whether counts in which no decision has had two outcomes stand for real returns."""
    misfit_of_categories: float = 2.0
    """The F-ratio of lack of fit past which counts predict better, by Mallows' Cp."""
    misfit_of_quantities: float = 10.0
    """Quantities are believed to be smooth unless the evidence is overwhelming."""
    dense: float = 10.0
    """With this many steps for each pair of a category and an action, counts need no smoothing."""
    saturation: float = 20
    """The steps that it takes to show that more of an amount makes no difference."""
    trend: bool = True
    """Whether a sparse quadratic comes before the Gaussian process, and says which inputs matter."""
    length: float = 2.0
    """Of the model's kernel, in typical distances. That of the values' is 1."""
    runaway: float = 30.0
    """States this many times larger than the incumbent's are ignored, or they would set every scale."""
    outlier: float = 4.0
    """Past this many deviations from the recent steps, a step's weight falls as the fourth power."""
    reach: float = 0.1
    """How far a forecast may lie beyond all that was seen, as a share of that range."""
    value_ridge: float = 1.0
    """Smooths values a little at each backup, which keeps them from diverging."""
    polynomial_ridge: float = 0.5
    shocks: int = 6
    """Pairs of opposite residuals, over which each anchor's next value is averaged."""
    brittle: float = 0.03
    """A model whose shocks are smaller than this, in deviations of the states, counts as brittle."""
    correcting: bool = True
    """Whether the real next values correct those of the forecasts."""

    # The actor.
    greed: float = 0.05
    """What the fitted policy may lose, as a share of an even choice's loss. It keeps logits finite."""
    softness: tuple[float, float] = (0.005, 0.04)
    """The same within policy iteration: usually, and under a brittle critic, to keep away from brinks."""
    sharpness: float = 30.0
    """The proposal has this many times less noise than the fitted policy."""
    decay: float = 0.02
    """Of a network's weights towards their first values, over the root of the steps."""
    guidance: float = 4.0
    """Under counts, the weight in a network's fit of where it is meant to go, over that of all states."""
    ascents: int = 3
    """For a family that cannot imitate the best actions: its steps uphill in one update."""
    restraint: float = 0.3
    """The price of such a step's divergence, in deviations of the advantages."""
    barrier: float = 0.005
    """The share of an even choice in what that divergence is measured from, so that no action dies."""
    negligible: float = 3e-5
    """A proposal is not tried for less than this share of what actions usually decide."""

    # The explorer.
    boldness: float = 0.03
    """As `greed` is for the fitted policy."""
    straying: float = 0.15
    """How often it chooses at random."""
    temperature: float = 0.35
    """Its least temperature, in deviations of one step's noise."""
    jitter: float = 0.7
    """What its noise in a quantity may lose, in the same deviations."""
    daring: float = 1.0
    """Where steps have hardly any noise, it may lose this share of what a random action would."""
    curiosity: tuple[float, float] = (0.3, 10.0)
    """The weight of novelty against reward, where steps are noisy and where they are not."""

    # Real returns.
    levelling: float = 8
    """From this many episodes on, returns are compared net of their starts' luck."""
    rejection: float = 1.0
    """A proposal fails if it earns this many standard errors less than the incumbent."""
    upset: float = 3.0
    """An explorer or a rival must earn this many more. A rival was fitted to most of the episodes' luck."""
    memory: int = 4
    """Each failure among this many trials gives real returns a share of the next batch."""
    caution: float = 2.0
    """Standard errors, in the lower bound that real returns climb."""
    footing: float = 4.0
    """The effective episodes that it takes to climb, or to know the returns' variance."""
    climbs: int = 6
    """Iterations of that climb. Many would fit the episodes' luck."""

    # The search of settings.
    first_tries: int = 4
    first_reach: float = 0.2
    """How far those lie from the start, as a share of each range."""
    search_growth: float = 0.15
    """A batch's episodes, as a share of the window's."""
    sharing: tuple[int, int] = (4, 12)
    """Tries on the same random numbers: two for each varied number and two more, within these bounds.

    More would compare better, and average over less luck. A larger batch plays each try several times.
    """
    level_sharing: int = 4
    """The same under a constraint or a tail, whose level only many different lucks can show."""
    leaders: int = 4
    """The best tries so far, which are candidates again."""
    edges: tuple[float, float, float] = (0.1, 0.5, 0.01)
    """Within the first share of a range's end, a try keeps the second share of the leaders' distance from it.

    Once that is less than the third, it may go all the way.
    """
    recalled: int = 60
    """The newest tries, among which those are sought."""
    near_candidates: int = 80
    search_sweeps: int = 8
    wariness: float = 1.0
    """The standard errors by which new settings must beat those that are handed over."""
    margin: float = 2.1
    """The standard errors by which what is handed over must meet each constraint."""
    reachable: float = 0.6
    """A search asks for at most this share of the widest margin that it has seen. Or it would ignore cost."""
    lenience: float = 0.004
    """The share of a missed constraint's penalty that counts in choosing tries, which may cross its edge."""
    rule_anchors: int = 100
    """Of the critic that values a rule. It is asked about hundreds of settings, so it is small."""
    markdown: float = 1.0
    """Of a step that is unlike any stored, in deviations of the rewards."""
    kept: float = 0.7
    """The share of the episodes, the best, that this critic learns from. The worst would set its scales."""
    rule_steps: int = 10_000
    foreseen: float = 3.0
    """Standard errors by which a model's last decisions must differ from the rest, to count as real ends."""
    search_tolerance: float = 0.01
    """The expected regret at which it has converged, as a share of the gain over the start."""

    # A learned policy under constraints.
    strides: tuple[float, float] = (0.03, 1.0)
    """The least and the most by which an update moves the logarithm of a constraint's price."""
    striding: tuple[float, float] = (0.5, 1.2)
    """What a stride is multiplied by when the price turns, and when it does not. Both are Rprop's."""
    halvings: int = 14
    """Of the way from the incumbent to a better policy that misses a constraint."""

    # Learning from sources alone.
    rehearsals: tuple[int, int] = (3, 12)
    """Updates on inherited steps: usually, and where prices or a family's small steps take many."""

    # Stopping.
    review_growth: float = 1.5
    tolerance: float = 0.005
    """As a share of the gain over the start. A review sees about half of what is left to gain."""
    calm: int = 3
    """Reviews in a row within that tolerance. With few parameters, two often are by chance."""
    shortfall: float = 0.02
    """The same share, of what the critic sees beyond the best policy that could be fitted."""
    least_episodes: int = 150
    """A fifth more are then the 30 that a reliable final check needs."""
    least_tries: int = 200
    """The same for a search, whose check also plays the baseline: 20 episodes of each."""
    precision: float = 0.03
    """It waits until the critic expects that check's margin to be this share of the value, or of the gain.

    The real margin comes out up to half as wide again, and should stay under 5%.
    """
    hidden: float = 0.003
    """If the step before explains this share of an outcome, the critic's word is no evidence."""
    remembering: float = 4.0
    """The standard errors that are taken off each such covariance, since many are tried."""
    recalled_steps: int = 10_000
    patience: int = 5
    """Reviews without progress, after which a run is stuck."""
    exceptions: int = 10
    """Until this many episodes earn more or less than the rest, nothing has been seen to converge to."""


DEFAULTS = Settings()
