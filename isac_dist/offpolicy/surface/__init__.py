"""The objective as a function of the varied numbers, from episodes at other values of them."""
