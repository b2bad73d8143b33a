"""Episodes to and from files, and whole runs between stores.

A reader turns a file into a `Log`, `assemble` checks it and makes episodes of it, and `arrival` stores them
in one transaction. No reader unpickles, or imports anything that a file names.
"""
