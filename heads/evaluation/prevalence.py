"""Precision and review load where a class is rarer, or commoner, than among the labelled memes."""

from collections.abc import Iterator

from ...featurestore.progress import log
from ..measuring.intervals import ratio
from ..measuring.metrics import Metric
from .results import AtPrevalence
from .scored import Scored


def at_prevalence(scored: Scored, prevalence: float) -> Iterator[AtPrevalence]:
    """For the positive class or, among several, for each against the rest.

    The shares flagged inside and outside the class are taken to stay as measured.
    """
    for index in scored.reported_classes():
        actual, flagged = scored.of_class(index)
        hits = ratio(flagged & actual, actual, scored.groups)
        alarms = ratio(flagged & ~actual, ~actual, scored.groups)
        if not hits or not alarms:
            log.warning(f"--prevalence needs memes in and outside {scored.classes[index]!r}.")
            continue
        right, right_low, right_high = (prevalence * x for x in (hits.value, *hits.interval()))
        wrong, wrong_low, wrong_high = (
            (1 - prevalence) * x for x in (alarms.value, *alarms.interval())
        )
        # Pairing the ends of two intervals errs on the wide side.
        precision = Metric(None, None, None, prevalence)
        if flagged.any():
            precision = Metric(
                right / (right + wrong),
                right_low / (right_low + wrong_high),
                right_high / (right_high + wrong_low),
                prevalence,
            )
        load = Metric(right + wrong, right_low + wrong_low, right_high + wrong_high, 1.0)
        yield AtPrevalence(scored.classes[index], prevalence, precision, Metric.of(hits, 1.0), load)
