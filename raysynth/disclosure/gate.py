"""The release gate: every limit on a score. A job's `thresholds` can change those in LIMITS."""

# A file whose score is above one of these is not released.
LIMITS = {
    "copy_excess": 0.01,
    "near_copy_excess": 0.02,
    "shadow_excess": 0.05,
    "memorised_share_low": 0.25,
}
# The report warns where a score, or the lower end of its 95% interval, is above one of these.
WARNINGS = {
    "memorised_share": 0.1,
    "membership_risk": 0.03,
    "attribute_risk": 0.03,
    "copy_excess": 0.0,
    "near_copy_excess": 0.0,
    "shadow_excess": 0.0,
}
ODDS_ALLOWED = (
    2.0  # times the odds of chance: a model matches its training rows a little more often
)
ODDS_NOTICED = 1.25  # beyond these odds, the report warns of whole copies
COMMON_MATCHES = 0.5  # if more real rows match each other, copies cannot be told from chance
MOST_OVERLAP = 0.1  # the share of a holdout that may repeat training rows beyond chance

# Where the report's colours for quality turn amber, and then red. They release or refuse nothing.
SURPRISING = 4.5  # standard deviations; real rows stay under it in all of 150 variables
NOTICEABLE = 0.005  # a share of the population; smaller errors are not named
CLOSE_RATIO, FAR_RATIO = 1.35, 2.0  # table error over that of real rows
SLIGHT_AUC, CLOSE_AUC, FAR_AUC = 0.55, 0.65, 0.9  # under the first, little gives a file away
FEW_IMPOSSIBLE, MANY_IMPOSSIBLE = 0.02, 0.15  # beyond real rows' share
STILL_FALLING = 0.1  # a larger `holdout_gain` calls for a larger holdout
