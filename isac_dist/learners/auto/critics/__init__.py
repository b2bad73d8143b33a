"""Two ways from stored steps to the values of actions, and the choice between them."""
