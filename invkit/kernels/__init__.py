"""Compiled CPU twins of single passes over an array, and their bridge to autograd."""
