"""The release gate: every limit on a score of exposure. A job's `thresholds` can change them."""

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
