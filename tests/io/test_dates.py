import numpy as np
import pytest

from raysynth.io import dates


@pytest.mark.parametrize(
    ("precision", "start"),
    [
        ("second", "1969-12-31 13:30:05"),
        ("minute", "1969-12-31 13:30:00"),
        ("day", "1969-12-31"),
        ("week", "1969-12-24"),
        ("month", "1969-12-01"),
        ("quarter", "1969-10-01"),
        ("half-year", "1969-07-01"),
        ("year", "1969-07-01"),
    ],
)
def test_periods_and_dates_are_inverse(precision, start):
    periods = np.arange(-300.0, 300)
    days = dates.from_periods(periods, precision)
    assert (np.diff(days) > 0).all()
    assert (dates.to_periods(days, precision) == periods).all()
    moments = np.array(["1969-12-31 13:30:05", "NaT", start], "datetime64[s]")
    late, blank, expected = dates.to_days(moments)
    np.testing.assert_equal(dates.coarsen(np.array([late, blank]), precision), [expected, np.nan])
