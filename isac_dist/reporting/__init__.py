"""The parts of a report: what is read of a run, the plots, and the page."""
