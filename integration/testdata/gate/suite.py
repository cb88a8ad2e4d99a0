"""Runs modules of CPython's test package, and prints each test's outcome and name."""
import faulthandler, os, sys, unittest
from test import support

results = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
# Some tests reach the network, or write gigabytes, unless no resource is allowed.
support.use_resources = []
faulthandler.enable()


class Result(unittest.TextTestResult):
    def startTest(self, test):
        super().startTest(test)
        self.before = len(self.errors + self.failures), len(self.skipped)

    def stopTest(self, test):
        super().stopTest(test)
        failed, skipped = len(self.errors + self.failures) > self.before[0], len(self.skipped) > self.before[1]
        print("fail" if failed else "skip" if skipped else "pass", test.id().removeprefix("test."), file=results)


if __name__ == "__main__":
    for module in sys.argv[1:]:
        unittest.TextTestRunner(resultclass=Result).run(unittest.defaultTestLoader.loadTestsFromName("test.test_" + module))
