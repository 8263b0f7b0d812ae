"""The names that docstring examples take for granted."""

import numpy as np
import pytest
import torch

import invkit as ik


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(ik=ik, np=np, torch=torch)
