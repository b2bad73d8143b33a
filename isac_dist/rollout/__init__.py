"""Playing numbered episodes of a problem under a policy, and recording them."""
