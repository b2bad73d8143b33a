"""One owner's time with a run: handing out episodes, updating, checking the result and showing progress."""
