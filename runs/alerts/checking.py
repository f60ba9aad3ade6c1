"""Keeps the open alerts in step with what the monitors find."""

import logging

from runs.alerts.models import Alert
from runs.alerts.raising import raise_alert
from runs.alerts.registries import Monitor, monitors

logger = logging.getLogger(__name__)


def sweep() -> None:
    held = list(Alert.objects.filter(check_name__gt="").order_by().values_list("check_name", "pk"))
    for name, monitor in monitors.items():
        try:
            _apply(name, monitor, {pk for holder, pk in held if holder == name})
        except Exception:  # one plugin's failure must not silence the others
            logger.exception("The monitor %r failed", name)


def _apply(name: str, monitor: Monitor, held: set[int]) -> None:
    found = {raise_alert(**vars(trouble)).pk for trouble in monitor.find()}
    for pk in found - held:
        Alert.objects.filter(pk=pk).update(check_name=name)
    for pk in held - found:
        # Giving up the fingerprint makes a relapse a new occasion.
        Alert.objects.filter(pk=pk).update(is_open=False, check_name="", fingerprint=f"over {pk}")
