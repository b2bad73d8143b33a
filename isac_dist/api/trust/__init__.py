"""Consent to the code that a store names, and the passwords that it does not keep."""
