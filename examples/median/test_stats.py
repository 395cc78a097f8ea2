import unittest

from stats import median


class Median(unittest.TestCase):
    def test_unsorted(self) -> None:
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even(self) -> None:
        self.assertEqual(median([1, 2, 3, 4]), 2.5)

    def test_leaves_its_argument_alone(self) -> None:
        values = [3.0, 1.0, 2.0]
        median(values)
        self.assertEqual(values, [3, 1, 2])
