"""What the command builder reads from a build's log."""

from bisector.diagnosis.build_log import first_error, network_error, was_starved

__all__ = ["first_error", "network_error", "was_starved"]
